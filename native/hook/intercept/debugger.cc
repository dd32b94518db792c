#include "native/hook/intercept/debugger.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <link.h>

#include <cstddef>

#include "native/hook/crash/node_def_layout.h"
#include "native/hook/hook.h"

extern "C" {
char tfndbg_break_node[256];
// The bodies differ so that the linker cannot merge the functions.
[[gnu::noinline]] void tfndbg_watch_started() { asm volatile("nop"); }
[[gnu::noinline]] void tfndbg_at_node(const tensorflow::OpKernelContext* context) {
  asm volatile("nop; nop" ::"D"(context));
}
[[gnu::noinline]] void tfndbg_at_birth(const tensorflow::OpKernelContext* context) {
  asm volatile("nop; nop; nop" ::"D"(context));
}
}

namespace tfndbg {

void StopIfNodeIsWanted(const Call& call) {
  if (!*static_cast<volatile char*>(tfndbg_break_node)) return;
  if (fnmatch(tfndbg_break_node, call.kernel->name().c_str(), 0) == 0) tfndbg_at_node(call.context);
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
std::map<std::string, uint64_t> Layout() {
  using Params = tf::OpKernelContext::Params;
  const absl::Status bare(absl::StatusCode::kCancelled, "");
  Dl_info info = {};
  const ElfW(Sym)* symbol = nullptr;
  dladdr1(dlsym(RTLD_DEFAULT,
                "_ZN10tensorflow16ThreadPoolDevice7ComputeEPNS_8OpKernelEPNS_15OpKernelContextE"),
          &info, (void**)&symbol, RTLD_DL_SYMENT);
  return WithNodeDefLayout({
      {"tensor.shape", offsetof(tf::Tensor, shape_)},
      {"tensor.buffer", offsetof(tf::Tensor, buf_)},
      {"buffer.data", offsetof(tf::TensorBuffer, data_)},
      {"context.params", offsetof(tf::OpKernelContext, params_)},
      {"context.outputs", offsetof(tf::OpKernelContext, outputs_)},
      {"params.kernel", offsetof(Params, op_kernel)},
      {"params.inputs", offsetof(Params, inputs)},
      {"value.tensor", offsetof(tf::TensorValue, tensor)},
      {"kernel.name", offsetof(tf::OpKernel, name_view_)},
      {"kernel.op", offsetof(tf::OpKernel, type_string_view_)},
      {"properties.inputs", offsetof(tf::NodeProperties, input_types)},
      {"properties.outputs", offsetof(tf::NodeProperties, output_types)},
      {"status.inlined_bit", bare.rep_ & 1},
      {"compute.start", symbol ? symbol->st_value : 0},
      {"compute.size", symbol ? symbol->st_size : 0},
      {"compute.in_cc", info.dli_fname && std::strstr(info.dli_fname, "libtensorflow_cc")},
  });
}
#pragma GCC diagnostic pop

}  // namespace tfndbg
