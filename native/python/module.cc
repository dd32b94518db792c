// The hooks module. Its types are in tfnative_dbg/_hooks.pyi.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <system_error>

#include "native/abi/probe_sink.h"
#include "native/health/health.h"
#include "native/hook/hook.h"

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
          std::vector<std::string> nodes, int64_t every, std::map<std::string, std::string> files) {
  try {
    return StartWatch({folder, Level(level), max_bytes, ops, nodes, every, std::move(files)});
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
  module.attr("probe_sink") = reinterpret_cast<uintptr_t>(ProbeSink{RecordProbe});
  module.attr("death_callback") = reinterpret_cast<uintptr_t>(RecordInterruption);
  module.def("enter_step", EnterStep);
  module.def("leave_step", LeaveStep);
}

}  // namespace tfndbg
