// Notes the node whose kernel constructor or shape function is running, in case that crashes.
#include <dlfcn.h>

#include "native/hook/intercept/patches.h"
#include "native/hook/watch/thread_state.h"
#include "tensorflow/core/framework/shape_inference.h"

namespace tfndbg {
namespace {

using Factory = tf::kernel_factory::OpKernelFactory;
using tf::shape_inference::InferenceContext;
using ShapeFunction = std::function<absl::Status(InferenceContext*)>;

tf::OpKernel* (*stock_create)(Factory*, tf::OpKernelConstruction*);

tf::OpKernel* CreateKernel(Factory* factory, tf::OpKernelConstruction* context) {
  if (!AnyWatch()) return stock_create(factory, context);
  const Scoped<NodeSetup> setup(OwnThreadState().setup, {&context->def(), "constructing"});
  return stock_create(factory, context);
}

absl::Status RunShapeFunction(InferenceContext* context, const ShapeFunction& function) {
  if (!AnyWatch()) return context->Run(function);
  const Scoped<NodeSetup> setup(OwnThreadState().setup, {context->attrs_.ndef_, "inferring_shape"});
  return context->Run(function);
}

}  // namespace

void PatchConstructors(Patches& patches) {
  patches.Add("kernel_factory::OpKernelRegistrar::PtrOpKernelFactory", "Create", &Factory::Create,
              CreateKernel, stock_create);
}

// Tracing, graph import and Grappler all call InferenceContext::Run through their library's PLT.
void RedirectShapeFunctions() {
  const auto member = &InferenceContext::Run;
  const void* stock;
  std::memcpy(&stock, &member, sizeof stock);
  Dl_info info;
  if (!dladdr(stock, &info) || !info.dli_sname) return;
  RedirectImport(stock, info.dli_sname, reinterpret_cast<void*>(RunShapeFunction));
}

}  // namespace tfndbg
