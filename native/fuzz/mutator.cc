#include "native/fuzz/mutator.h"

#include "absl/algorithm/container.h"
#include "native/fuzz/attributes.h"
#include "native/fuzz/values.h"
#include "tensorflow/core/framework/node_def_util.h"

namespace tfndbg::fuzz {
namespace {

void Reshape(tf::Tensor& tensor, const Dims& dims, Random& random) {
  if (dims != DimsOf(tensor)) tensor = Converted(tensor, tensor.dtype(), dims, random);
}

// Switches the call to `node`, and adapts its inputs to that node's dtypes and list lengths.
void MoveTo(Call& call, std::shared_ptr<Node> node, const tf::OpDef& op, Random& random) {
  if (!node) return;
  if (node->input_types != call.node->input_types) {
    tf::NameRangeMap before, after;
    tf::NameRangesForNode(call.node->definition, op, &before, nullptr).IgnoreError();
    tf::NameRangesForNode(node->definition, op, &after, nullptr).IgnoreError();
    std::vector<tf::Tensor> inputs;
    for (const auto& argument : op.input_arg()) {
      const auto [old_start, old_end] = before[argument.name()];
      const auto [start, end] = after[argument.name()];
      for (int slot = start; slot < end; ++slot) {
        const tf::DataType type = node->input_types[slot];
        if (old_start == old_end) {
          inputs.push_back(NewTensor(type, RelatedDims(type, inputs, random), inputs, random));
        } else {
          const tf::Tensor& old = call.inputs[std::min(old_start + slot - start, old_end - 1)];
          inputs.push_back(Converted(old, type, DimsOf(old), random));
        }
      }
    }
    call.inputs = std::move(inputs);
  }
  call.node = std::move(node);
}

// Dimensions of equal size probably have to match, so they are changed together: here wherever the
// size occurs, and in ChangeAxisTogether along one axis of each input.
void ChangeDimTogether(Call& call, int64_t from, int64_t to, int percent, Random& random) {
  const bool in_values = percent == 100 || random.Percent(50);
  for (tf::Tensor& tensor : call.inputs) {
    Dims dims = DimsOf(tensor);
    for (int64_t& dim : dims) dim = dim == from && random.Percent(percent) ? to : dim;
    Reshape(tensor, dims, random);
    if (in_values) ReplaceSize(tensor, from, to);
  }
}

void ChangeAxisTogether(Call& call, const Dims& like, Random& random) {
  const size_t axis = random.Below(like.size());
  const int64_t to = AnyDim(random);
  const bool from_end = random.Percent(50);
  for (tf::Tensor& tensor : call.inputs) {
    Dims dims = DimsOf(tensor);
    // For a tensor without this axis, the index wraps around and fails the test below.
    const size_t place = from_end ? axis + dims.size() - like.size() : axis;
    if (place < dims.size() && dims[place] == like[axis]) dims[place] = to;
    Reshape(tensor, dims, random);
  }
}

void ChangeRank(Call& call, tf::Tensor& chosen, Random& random) {
  const int rank = chosen.dims(), axis = random.OneOf<int64_t>({0, rank, random.Below(rank + 1)});
  const bool together = random.Percent(50), grows = rank == 0 || random.Percent(55);
  const int64_t size = random.Percent(40) ? 1 : AnyDim(random);
  for (tf::Tensor& tensor : call.inputs) {
    if (&tensor != &chosen && !(together && tensor.dims() == rank)) continue;
    Dims dims = DimsOf(tensor);
    if (grows) {
      dims.insert(dims.begin() + axis, size);
    } else {
      dims.erase(dims.begin() + std::min(axis, rank - 1));
    }
    Reshape(tensor, dims, random);
  }
}

void ChangeShapes(Call& call, tf::Tensor& tensor, Random& random) {
  Dims dims = DimsOf(tensor);
  const int choice = random.Below(dims.empty() ? 35 : 100);
  if (choice < 15) return Reshape(tensor, RelatedDims(tensor.dtype(), call.inputs, random), random);
  if (choice < 35) return ChangeRank(call, tensor, random);
  if (choice < 55) return ChangeAxisTogether(call, dims, random);
  if (choice < 75) {
    return ChangeDimTogether(call, random.Among(dims), AnyDim(random), random.OneOf({100, 50}),
                             random);
  }
  int64_t& dim = dims[random.Below(dims.size())];
  if (tensor.NumElements() == 0 && random.Dares(20)) {
    dim = int64_t{1} << random.OneOf({16, 31, 32, 60});
  } else {
    dim = random.Percent(50) ? AnyDim(random) : std::max<int64_t>(dim + random.OneOf({-1, 1}), 0);
  }
  Reshape(tensor, dims, random);
}

// A seed from a real model is far too large to fuzz with.
void Shrink(Call& call, Random& random) {
  absl::InlinedVector<Dims, 8> shapes;
  for (const tf::Tensor& tensor : call.inputs) shapes.push_back(DimsOf(tensor));
  for (const Dims& large : shapes) {
    while (absl::c_accumulate(large, 1.0, std::multiplies<>()) > kMostElements) {
      const int64_t from = *absl::c_max_element(large), to = std::min<int64_t>(from / 2, 8);
      for (Dims& dims : shapes) absl::c_replace(dims, from, to);
      for (tf::Tensor& tensor : call.inputs) ReplaceSize(tensor, from, to);
    }
  }
  for (size_t i = 0; i < shapes.size(); ++i) Reshape(call.inputs[i], shapes[i], random);
}

void MutateOnce(Call& call, Target& target, Random& random) {
  const tf::OpDef& op = *target.op();
  if (call.inputs.empty() || random.Percent(op.attr_size() > 1 ? 20 : 8)) {
    tf::NodeDef node = call.node->definition;
    if (target.kernels().size() > 1 && random.Percent(25)) {
      Constrain(op, random.Among(target.kernels()), node, random);
    } else {
      do ChangeAttribute(op, *call.node->kernel, node, random);
      while (random.Percent(30));
    }
    return MoveTo(call, target.NodeFor(node), op, random);
  }
  tf::Tensor& tensor = call.inputs[random.Below(call.inputs.size())];
  const int choice = random.Below(100);
  if (choice < 35) return ChangeElement(tensor, random);
  if (choice >= 55) return ChangeShapes(call, tensor, random);
  const Dims dims = choice < 48 ? DimsOf(tensor) : RelatedDims(tensor.dtype(), call.inputs, random);
  tensor = NewTensor(tensor.dtype(), dims, call.inputs, random);
}

}  // namespace

std::optional<Call> NewCall(Target& target, Random& random) {
  Call call = {target.NodeFor(NewAttributes(*target.op(), random.Among(target.kernels()), random))};
  if (!call.node) return std::nullopt;
  // Any input may be generated first. The shapes of the others are derived from it.
  const int count = call.node->input_types.size(),
            first = random.Percent(60) ? 0 : random.Below(count);
  for (int i = 0; i < count; ++i) {
    const tf::DataType type = call.node->input_types[(first + i) % count];
    call.inputs.push_back(
        NewTensor(type, RelatedDims(type, call.inputs, random), call.inputs, random));
  }
  std::rotate(call.inputs.begin(), call.inputs.end() - first, call.inputs.end());
  return call;
}

void Mutate(Call& call, Target& target, Random& random) {
  Shrink(call, random);
  do MutateOnce(call, target, random);
  while (random.Percent(30));
}

}  // namespace tfndbg::fuzz
