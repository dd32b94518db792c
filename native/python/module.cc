// The hooks module. Its types are in tfnative_dbg/_hooks.pyi.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <system_error>

#include "native/abi/probe_sink.h"
#include "native/health/health.h"
#include "native/hook/hook.h"
#include "native/python/interpreter.h"

namespace py = pybind11;

namespace tfndbg {
namespace {

std::vector<std::string> ScannerNames() {
  std::vector<std::string> names;
  for (auto* scanner = SupportedScanners(); *scanner; ++scanner) names.push_back((*scanner)->name);
  return names;
}

// `values` is a contiguous buffer of `count` elements; `scanner` indexes scanners().
py::tuple Scan(const py::buffer& values, int element, size_t count, int scanner) {
  const py::buffer_info buffer = values.request();
  Health h;
  {
    py::gil_scoped_release release;
    h = SupportedScanners()[scanner]->scan(Element(element), buffer.ptr, count);
  }
  return py::make_tuple(h.count, h.nan, h.neg_inf, h.negative, h.zero, h.positive, h.pos_inf, h.min,
                        h.max, h.mean, h.variance);
}

bool AllFinite(const py::buffer& values, int element, size_t count, int scanner) {
  return SupportedScanners()[scanner]->all_finite(Element(element), values.request().ptr, count);
}

int Start(std::string folder, int level, size_t max_bytes, std::vector<std::string> ops,
          std::vector<std::string> nodes, int64_t every, std::map<std::string, std::string> files,
          bool hash, bool logs_are_news, std::vector<std::string> keep_inputs,
          std::string crash_notice, std::string stream_folder,
          std::vector<std::string> stream_values, bool selective) {
  try {
    return StartWatch({folder, Level(level), max_bytes, ops, nodes, every, std::move(files), hash,
                       logs_are_news, keep_inputs, crash_notice, stream_folder, stream_values,
                       selective});
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, folder.c_str());
    throw py::error_already_set();
  }
}

}  // namespace

PYBIND11_MODULE(_hooks, module) {
  module.def("scanners", ScannerNames);
  module.def("scan", Scan);
  module.def("all_finite", AllFinite);
  module.def("hook_devices", HookDevices);
  module.def("start_watch", Start);
  module.def("stop_watch", StopWatch);
  module.def("mark_step", MarkStep);
  module.def("choose", [](int handle, uint32_t thread, int detail, std::string nodes,
                          std::string ops, std::string dtypes) {
    Choose(handle, thread, {Detail(detail), nodes, ops, dtypes});
  });
  module.attr("probe_sink") = reinterpret_cast<uintptr_t>(ProbeSink{RecordProbe});
  module.attr("death_callback") = reinterpret_cast<uintptr_t>(RecordInterruption);
  module.def("record_detail", RecordDetail);
  module.def("record_copy", [](const std::string& from, const std::string& to, uint64_t bytes) {
    RecordCopy(FindUsersLine().line, from, to, bytes);
  });
  module.def("set_vlog_level", SetVlogLevel);
  module.def("enter_step", [](const std::string& function, const std::string& graph) {
    return EnterStep(function, graph, FindUsersLine().line);
  });
  module.def("leave_step", LeaveStep);
  module.def("enter_gradient", [](const std::string& op, py::handle inputs, py::handle outputs) {
    EnterGradient(op, {{HandleOf(inputs, 0), HandleOf(inputs, 1)}, HandleOf(outputs, 0)});
  });
  module.def("leave_gradient", LeaveGradient);
  module.def("any_bad_buffer", AnyBadBuffer);
  module.def("return_gradient", [](const py::buffer& values, int element, size_t count) {
    const void* address = values.request().ptr;
    const Scanner& scanner = *SupportedScanners()[0];
    if (scanner.all_finite(Element(element), address, count)) return;
    ReturnGradient(address, scanner.scan(Element(element), address, count));
  });
  module.def("serve_launcher", ServeLauncher);
  module.def("layout", Layout);
  module.def("mute", Mute);
  module.def("connect", Connect);
  module.def("deliver_news", CallOnNews);
  module.def("take_raised", TakeRaised);
  module.attr("python_raised") = kPythonRaised;
}

}  // namespace tfndbg
