#include "native/hook/watch/held_call.h"

namespace tfndbg {
namespace {

class StandInKernel final : public tf::OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(tf::OpKernelContext*) override {}
};

}  // namespace

HeldCall::HeldCall(const Call& call, const Node& node, size_t largest_variable)
    : call_(call),
      properties_(call.kernel->props_),
      input_memory_(call.kernel->input_memory_types()),
      output_memory_(call.kernel->output_memory_types()),
      device_context_(call.context->op_device_context()),
      variables_(SlotCount(call, node, Role::kInput)) {
  call_.snapshots = nullptr;
  call_.request.operation = nullptr;
  for (int slot = 0; slot < SlotCount(call, node, Role::kInput); ++slot) {
    const KernelTensor input(call, node, Role::kInput, slot, When::kBeforeKernel);
    if (input.exists() && !input.variable()) {
      inputs_.push_back(Hold(input.tensor()));
      continue;
    }
    inputs_.emplace_back(call.kernel->input_type(slot));
    if (!input.variable()) continue;
    variables_[slot].variable = input.ShareVariable();
    if (!node.traits.writes_variables || input.TotalBytes() <= largest_variable) {
      variables_[slot].before = Hold(input.tensor());
    }
  }
}

// A resource or a variant may own much more than its size shows, so an empty tensor stands for it.
tf::Tensor HeldCall::Hold(const tf::Tensor& tensor) {
  if (!tf::DataTypeCanUseMemcpy(tensor.dtype())) return tf::Tensor(tensor.dtype());
  bytes_ += tensor.TotalBytes();
  return tensor;
}

void HeldCall::HoldOutputs(const Call& call, const Node& node) {
  outputs_.resize(SlotCount(call, node, Role::kOutput));
  for (int slot = 0; slot < SlotCount(call, node, Role::kOutput); ++slot) {
    const KernelTensor output(call, node, Role::kOutput, slot);
    if (output.exists()) outputs_[slot] = Hold(output.tensor());
  }
  for (int slot = 0; slot < SlotCount(call, node, Role::kVariable); ++slot) {
    const KernelTensor written(call, node, Role::kVariable, slot);
    if (!written.exists()) continue;
    variables_[slot].variable = written.ShareVariable();
    variables_[slot].after = Hold(written.tensor());
    can_change_ |= written.variable()->copy_on_read_mode;
  }
}

std::vector<BufferId> HeldCall::Buffers(Role role) const {
  std::vector<BufferId> buffers;
  for (const HeldVariable& held : variables_) {
    if (held.variable && (role == Role::kInput || held.after)) {
      buffers.push_back(BufferOf(*held.variable));
    }
  }
  if (role == Role::kInput) {
    for (const tf::Tensor& input : inputs_) buffers.push_back(BufferOf(input));
    return buffers;
  }
  for (const auto& output : outputs_) {
    if (output) buffers.push_back(BufferOf(*output));
  }
  return buffers;
}

void HeldCall::Revive(absl::FunctionRef<void(const Call&)> visit) {
  absl::Status status;
  tf::OpKernelConstruction construction(tf::DeviceType(call_.device->device_type()), call_.device,
                                        nullptr, nullptr, nullptr, properties_, input_memory_,
                                        output_memory_, /*graph_def_version=*/0, &status);
  StandInKernel kernel(&construction);
  std::vector<tf::TensorValue> inputs;
  for (tf::Tensor& input : inputs_) inputs.emplace_back(&input);
  tf::OpKernelContext::Params params;
  params.device = call_.device;
  params.op_kernel = &kernel;
  params.inputs = inputs;
  params.op_device_context = device_context_;
  tf::OpKernelContext context(&params);
  for (size_t slot = 0; slot < outputs_.size(); ++slot) {
    // The context deletes them.
    if (outputs_[slot]) context.outputs_[slot] = tf::TensorValue(new tf::Tensor(*outputs_[slot]));
  }
  Call call = call_;
  call.kernel = &kernel;
  call.context = &context;
  call.held_variables = &variables_;
  visit(call);
}

}  // namespace tfndbg
