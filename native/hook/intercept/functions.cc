// Notes which function a thread is running, since a kernel does not know whose it is.
#include "native/hook/intercept/functions.h"

#include <malloc.h>

#include <stdexcept>
#include <utility>

#include "native/hook/intercept/call.h"
#include "native/hook/intercept/eager_copies.h"
#include "native/hook/intercept/patches.h"
#include "tensorflow/core/common_runtime/function.h"
#include "tensorflow/core/common_runtime/process_function_library_runtime.h"

namespace tfndbg {
namespace {

using Runtime = tf::FunctionLibraryRuntime;
using ProcessRuntime = tf::ProcessFunctionLibraryRuntime;

// In words. Only the process's runtime knows every handle, and the class that points to it has no
// header. So one is made with a known pointer.
size_t parent_offset;

size_t FindParentOffset() {
  static const auto* library = new tf::FunctionLibraryDefinition(tf::OpRegistry::Global());
  auto* mark = reinterpret_cast<ProcessRuntime*>(&parent_offset);
  const auto probe = tf::NewFunctionLibraryRuntime(nullptr, tf::Env::Default(), nullptr, nullptr, 0,
                                                   library, nullptr, {}, nullptr, mark);
  auto** words = reinterpret_cast<ProcessRuntime**>(probe.get());
  for (size_t i = 0; i < malloc_usable_size(probe.get()) / sizeof mark; ++i) {
    if (words[i] == mark) return i;
  }
  throw std::runtime_error("a FunctionLibraryRuntime does not point to its parent");
}

template <typename Result, typename Options, typename... Rest>
struct RunHook {
  using Member = Result (Runtime::*)(Options, Runtime::Handle, Rest...);
  static inline Result (*stock)(Runtime*, Options, Runtime::Handle, Rest...);

  static Result Run(Runtime* runtime, Options options, Runtime::Handle handle, Rest... rest) {
    NewMirrors::ReportLast();
    const Scoped<FunctionRun> run(CurrentOrigin().run, {runtime, handle, options.step_id});
    return stock(runtime, std::forward<Options>(options), handle, std::move(rest)...);
  }

  static void Add(Patches& patches, const char* name, Member member) {
    patches.Add("FunctionLibraryRuntimeImpl", name, member, Run, stock);
  }
};

}  // namespace

std::string FunctionName(const FunctionRun& run) {
  ProcessRuntime* process = reinterpret_cast<ProcessRuntime**>(run.runtime)[parent_offset];
  tf::tf_shared_lock lock(process->mu_);
  if (auto split = process->mdevice_data_.find(run.handle); split != process->mdevice_data_.end()) {
    return split->second->function_name_;
  }
  const auto whole = process->function_data_.find(run.handle);
  if (whole == process->function_data_.end()) return "";
  const std::string& key = whole->second->function_key();
  return key.substr(0, std::min(key.find('['), key.find("_partitioned_")));
}

void PatchFunctions(Patches& patches) {
  parent_offset = FindParentOffset();
  using Options = Runtime::Options;
  using Arguments = absl::Span<const tf::Tensor>;
  using Results = std::vector<tf::Tensor>*;
  using Frame = tf::CallFrameInterface*;
  using Then = Runtime::DoneCallback;
  RunHook<void, const Options&, Arguments, Results, Then>::Add(patches, "Run", &Runtime::Run);
  RunHook<void, const Options&, Frame, Then>::Add(patches, "Run", &Runtime::Run);
  RunHook<absl::Status, Options, Arguments, Results>::Add(patches, "RunSync", &Runtime::RunSync);
  RunHook<absl::Status, Options, Frame>::Add(patches, "RunSync", &Runtime::RunSync);
}

}  // namespace tfndbg
