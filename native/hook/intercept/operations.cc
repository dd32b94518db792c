// Sees each eager op and function call on the Python thread that makes it, before it is placed,
// and each tensor that Python reads.
#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "native/abi/element.h"
#include "native/hook/intercept/call.h"
#include "native/hook/intercept/call_sites.h"
#include "native/hook/intercept/eager_copies.h"
#include "native/hook/intercept/patches.h"
#include "tensorflow/c/eager/immediate_execution_context.h"
#include "tensorflow/c/eager/immediate_execution_operation.h"
#include "tensorflow/c/eager/immediate_execution_tensor_handle.h"

namespace tfndbg {
namespace {

using Handles = absl::Span<tf::AbstractTensorHandle*>;

absl::Status (*stock_execute)(tf::ImmediateExecutionOperation*, Handles, int*);

bool HasAccelerators(tf::ImmediateExecutionContext& context) {
  return absl::c_any_of(context.ListLocalTfDevices(), [](const tf::Device* device) {
    return device->device_type() != tf::DEVICE_CPU;
  });
}

const CallSite* CallSiteOf(tf::ImmediateExecutionOperation& op) {
  auto stack = op.GetStackTrace();
  return CallSiteOfOperation(stack ? std::move(stack->trace_) : nullptr, op.DeviceName());
}

absl::Status Execute(tf::ImmediateExecutionOperation* op, Handles outputs, int* output_count) {
  if (!AnyWatch()) return stock_execute(op, outputs, output_count);
  const CallSite* site = CallSiteOf(*op);
  if (!site) return absl::CancelledError(kPythonRaised);

  Operation operation = {op->Name().c_str()};
  Operands operands = {};
  const auto inputs = op->GetInputs();
  for (size_t i = 0; i < std::min(inputs.size(), std::size(operation.input_devices)); ++i) {
    absl::Status ignored;
    operation.input_devices[i] = inputs[i]->BackingDeviceName(&ignored);
    if (i < std::size(operands.inputs)) operands.inputs[i] = inputs[i];
  }
  // OpDef() would not tell: an op forgets it once its attributes are set by hand.
  const bool is_function = absl::StartsWith(op->Name(), "__");
  // Only a bad value that is known is followed into a function on a device.
  if (is_function) SettleDevices();

  Origin& origin = CurrentOrigin();
  const bool outermost = origin.call_id == 0;
  const bool is_step = is_function && outermost && origin.function;
  if (is_step && HasAccelerators(*op->GetContext())) HoldStep(*op);
  absl::Status status;
  {
    const Scoped<Request> request(origin.request, {site, is_function ? nullptr : &operation,
                                                   outermost ? OwnNews() : origin.request.news});
    const Scoped<FunctionRun> run(origin.run, {});
    const NewMirrors mirrors(inputs);
    status = stock_execute(op, outputs, output_count);
  }
  // A step that fails may have written variables first.
  if (is_step) CheckStep();
  if (!status.ok()) return status;
  if (!is_function && *output_count > 0) {
    operands.output = outputs[0];
    RememberForGradient(op->Name(), operands, site);
  }
  // TensorFlow turns a failure to make a constant into an error of its own.
  if (!outermost || !HasNews() || op->Name() == "_EagerConst" || DeliverNews()) return status;
  for (int i = 0; i < *output_count; ++i) std::exchange(outputs[i], nullptr)->Unref();
  *output_count = 0;
  return absl::CancelledError(kPythonRaised);
}

tf::AbstractTensorInterface* (*stock_resolve)(tf::ImmediateExecutionTensorHandle*, absl::Status*);

tf::AbstractTensorInterface* ToHost(tf::ImmediateExecutionTensorHandle* handle,
                                    absl::Status* status) {
  const NewMirrors mirrors({handle});
  tf::AbstractTensorInterface* tensor = stock_resolve(handle, status);
  NewMirrors::Report();
  return tensor;
}

void HandOverIfBad(const tf::AbstractTensorInterface& tensor, Handover how) {
  const std::optional<Element> element = ElementOf(tensor.Type());
  const Scanner& scanner = *SupportedScanners()[0];
  if (!element || scanner.all_finite(*element, tensor.Data(), tensor.NumElements())) return;
  HandOver(tensor.Data(), scanner.scan(*element, tensor.Data(), tensor.NumElements()), how);
}

// Every way in which Python reads a tensor's values comes here: numpy(), float(), print.
tf::AbstractTensorInterface* Resolve(tf::ImmediateExecutionTensorHandle* handle,
                                     absl::Status* status) {
  if (!AnyWatch()) return stock_resolve(handle, status);
  tf::AbstractTensorInterface* tensor = ToHost(handle, status);
  if (tensor && AnyBadBuffer()) HandOverIfBad(*tensor, Handover::kAsValues);
  return tensor;
}

}  // namespace

void ReturnGradient(const void* opaque) {
  auto* handle = static_cast<tf::ImmediateExecutionTensorHandle*>(const_cast<void*>(opaque));
  absl::Status status;
  if (!handle || !ElementOf(handle->DataType()) || !IsWorthReading(handle)) return;
  if (const tf::AbstractTensorPtr tensor{ToHost(handle, &status)}) {
    HandOverIfBad(*tensor, Handover::kAsGradient);
  }
}

void PatchOperations(Patches& patches) {
  patches.Add("EagerOperation", "Execute", &tf::AbstractOperation::Execute, Execute, stock_execute);
  patches.Add("TensorHandle", "Resolve", &tf::ImmediateExecutionTensorHandle::Resolve, Resolve,
              stock_resolve);
}

}  // namespace tfndbg
