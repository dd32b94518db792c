// The hook's calls into Python. Everything here needs the GIL.
#ifndef TFNDBG_NATIVE_PYTHON_INTERPRETER_H_
#define TFNDBG_NATIVE_PYTHON_INTERPRETER_H_

#include <pybind11/pybind11.h>

#include "native/hook/hook.h"

namespace tfndbg {

// `describe_line(file, line, function)` returns the file, function and text as bytes for a line of
// the user's code, and None for a library's. `tensor_library` is the path of the library with
// EagerTensor.
void Connect(pybind11::object describe_line, pybind11::object on_news,
             const std::string& tensor_library);

FoundLine FindUsersLine();
// Calls `on_news` if there is any (see TakeNews). The ops that it runs are not watched.
void CallOnNews();
// What Python raised inside an op that then failed with kPythonRaised, or None.
pybind11::object TakeRaised();
// The handle of the eager tensor at this index of a sequence, or null for anything else.
const void* HandleOf(pybind11::handle tensors, size_t index);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_PYTHON_INTERPRETER_H_
