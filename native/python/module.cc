// The hooks module. Its types are in tfnative_dbg/_hooks.pyi.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <system_error>

#include "native/abi/probe_sink.h"
#include "native/health/health.h"
#include "native/hook/hook.h"
#include "native/python/interpreter.h"
#include "native/python/shared_layout.h"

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

// `options` is a HookOptions, of tfnative_dbg/watch/hook_options.py.
WatchOptions ToWatchOptions(const py::object& options) {
  const auto read = [&](const char* name, auto& field) {
    field = options.attr(name).cast<std::remove_reference_t<decltype(field)>>();
  };
  WatchOptions watch;
  watch.level = Level(options.attr("level").cast<int>());
  read("folder", watch.folder);
  read("max_bytes", watch.max_bytes);
  read("largest_step", watch.largest_step);
  read("ops", watch.ops);
  read("nodes", watch.nodes);
  read("every", watch.every);
  read("files", watch.files);
  read("op_patterns", watch.op_patterns);
  read("rewrite_prefix", watch.rewrite_prefix);
  read("hash", watch.hash);
  read("logs_are_news", watch.logs_are_news);
  read("stop_on_nan", watch.stop_on_nan);
  read("keep_inputs", watch.keep_inputs);
  read("guard", watch.guard);
  read("allow", watch.allow);
  read("shortcuts", watch.shortcuts);
  read("flag_raisers", watch.flag_raisers);
  read("tries_flags", watch.tries_flags);
  read("crash_notice", watch.crash_notice);
  read("stream_folder", watch.stream_folder);
  read("stream_values", watch.stream_values);
  read("selective", watch.selective);
  return watch;
}

int Start(const py::object& options) {
  const WatchOptions watch = ToWatchOptions(options);
  try {
    return StartWatch(watch);
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, watch.folder.c_str());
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
  module.def("distrust_flags", DistrustFlags);
  // A device may be waiting for another Python thread, as in a collective.
  const auto without_gil = py::call_guard<py::gil_scoped_release>();
  module.def("settle_devices", SettleDevices, without_gil);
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
  module.def("current_step", CurrentStep);
  module.def("taken_batch", [] {
    const std::vector<std::string> protos = TakenBatch();
    return std::vector<py::bytes>(protos.begin(), protos.end());
  });
  module.def("store_failures", StoreFailures);
  module.def("reserve_room", ReserveRoom);
  module.def("enter_gradient", [](const std::string& op, py::handle inputs, py::handle outputs) {
    EnterGradient(op, {{HandleOf(inputs, 0), HandleOf(inputs, 1)}, HandleOf(outputs, 0)});
  });
  module.def("leave_gradient", LeaveGradient);
  module.def("any_bad_buffer", AnyBadBuffer, without_gil);
  module.def("return_gradients", [](const py::list& gradients) {
    for (size_t i = 0; i < gradients.size(); ++i) ReturnGradient(HandleOf(gradients, i));
  });
  module.def("defer_graphs", [](int handle, std::vector<std::string> names,
                                const std::vector<std::string>& descriptions) {
    using Owner = std::shared_ptr<void>;
    return py::capsule(new Owner(DeferGraphs(handle, std::move(names), descriptions)),
                       [](void* owner) { delete static_cast<Owner*>(owner); });
  });
  module.def("serve_launcher", ServeLauncher);
  module.def("layout", Layout);
  module.def("shared_structs", SharedStructs);
  module.def("shared_constants", SharedConstants);
  module.def("mute", Mute);
  module.def("connect", Connect);
  module.def("deliver_news", CallOnNews);
  module.def("take_raised", TakeRaised);
  module.attr("python_raised") = kPythonRaised;
}

}  // namespace tfndbg
