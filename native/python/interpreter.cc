#include "native/python/interpreter.h"

#include <dlfcn.h>
#include <frameobject.h>

#include <climits>
#include <map>
#include <stdexcept>

namespace py = pybind11;

namespace tfndbg {
namespace {

// Never freed, since static destructors run after Python has shut down.
struct Connection {
  py::object describe_line, on_news;
  bool (*is_eager_tensor)(const PyObject*);
  const void* (*handle_of)(const PyObject*);
  // Each key's code object is kept alive, so that its address is never reused.
  std::map<PyCodeObject*, bool> is_users;
  std::map<std::pair<PyCodeObject*, int>, const Line*> lines;
};

Connection* connection = nullptr;
thread_local PyObject* raised = nullptr;

const Line* LineOf(PyFrameObject* frame) {
  PyCodeObject* code = PyFrame_GetCode(frame);
  const auto owner = py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(code));
  const auto known = connection->is_users.find(code);
  if (known != connection->is_users.end() && !known->second) return nullptr;
  const int number = PyFrame_GetLineNumber(frame);
  if (auto cached = connection->lines.find({code, number}); cached != connection->lines.end()) {
    return cached->second;
  }
  const py::object described =
      connection->describe_line(py::handle(code->co_filename), number, py::handle(code->co_name));
  if (connection->is_users.emplace(code, !described.is_none()).second) owner.inc_ref();
  if (described.is_none()) return nullptr;
  const auto [file, function, text] =
      described.cast<std::tuple<std::string, std::string, std::string>>();
  return connection->lines[{code, number}] = new Line{file, function, text, number};
}

// Runs `action` with the GIL. Returns false, and keeps the exception, if it raised: a signal
// handler, such as Ctrl-C's, can raise inside any Python code.
template <typename Action>
bool InPython(Action action) {
  // As in tf.py_function, the GIL is taken by a thread that holds none of TensorFlow's locks.
  const PyGILState_STATE state = PyGILState_Ensure();
  bool ok = true;
  {
    const py::error_scope unwinding;  // a destructor may run an op while an exception is under way
    try {
      action();
    } catch (const py::error_already_set& error) {
      Py_XSETREF(raised, error.value().inc_ref().ptr());
      ok = false;
    }
  }
  PyGILState_Release(state);
  return ok;
}

bool OnPythonsThread() { return connection && IsPythonThread(); }

struct Muted {
  const bool was_muted = Mute(true);
  ~Muted() { Mute(was_muted); }
};

}  // namespace

void Connect(py::object describe_line, py::object on_news, const std::string& tensor_library) {
  void* library = dlopen(tensor_library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  void* is_eager_tensor = dlsym(library, "_Z22EagerTensor_CheckExactPK7_object");
  void* handle_of = dlsym(library, "_Z18EagerTensor_HandlePK7_object");
  if (!is_eager_tensor || !handle_of) throw std::runtime_error("it does not export EagerTensor");
  connection = new Connection{describe_line, on_news,
                              reinterpret_cast<bool (*)(const PyObject*)>(is_eager_tensor),
                              reinterpret_cast<const void* (*)(const PyObject*)>(handle_of)};
}

FoundLine FindUsersLine() {
  FoundLine found = {};
  auto frame = py::reinterpret_borrow<py::object>(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
  for (; connection && frame; ++found.depth) {
    auto* current = reinterpret_cast<PyFrameObject*>(frame.ptr());
    if ((found.line = LineOf(current))) break;
    frame =
        py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(PyFrame_GetBack(current)));
  }
  return found;
}

FoundLine AskForLine() {
  FoundLine found = {nullptr, INT_MAX};
  if (OnPythonsThread()) found.raised = !InPython([&] { found = FindUsersLine(); });
  return found;
}

void CallOnNews() {
  if (!connection || !TakeNews()) return;
  const Muted muted;
  connection->on_news();
}

bool DeliverNews() { return !OnPythonsThread() || InPython(CallOnNews); }

py::object TakeRaised() {
  return raised ? py::reinterpret_steal<py::object>(std::exchange(raised, nullptr)) : py::none();
}

const void* HandleOf(py::handle tensors, size_t index) {
  PyObject* sequence = tensors.ptr();
  if (!PyList_Check(sequence) && !PyTuple_Check(sequence)) return nullptr;
  if (index >= static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence))) return nullptr;
  PyObject* tensor = PySequence_Fast_GET_ITEM(sequence, index);
  return connection->is_eager_tensor(tensor) ? connection->handle_of(tensor) : nullptr;
}

}  // namespace tfndbg
