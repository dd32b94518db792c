#include "native/hook/traits.h"

#include <climits>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "native/hook/call.h"

namespace tfndbg {
namespace {

constexpr std::string_view kPassingOps =
    " Case Const EnsureShape Enter Exit ExpandDims Identity IdentityN If Merge NextIteration"
    " PartitionedCall PlaceholderWithDefault PreventGradient ReadVariableOp RefEnter RefExit"
    " RefIdentity RefMerge RefNextIteration RefSwitch Reshape Squeeze StatefulPartitionedCall"
    " StatelessCase StatelessIf StatelessWhile StopGradient Switch Variable VariableV2 While"
    " _ReadVariablesOp _SwitchN ";
constexpr std::string_view kMovingOps =
    " Assign AssignVariableOp BatchToSpaceND BroadcastTo Cast Concat ConcatV2 DeepCopy"
    " DynamicPartition DynamicStitch Fill Gather GatherNd GatherV2 InplaceUpdate MatrixBandPart"
    " MatrixDiagV3 MatrixSetDiagV3 MirrorPad OneHot Pack Pad PadV2 ResourceGather ResourceGatherNd"
    " ResourceScatterNdUpdate ResourceScatterUpdate ResourceStridedSliceAssign ReverseV2 Roll"
    " Select SelectV2 Slice Snapshot SpaceToBatchND SparseToDense Split SplitV StridedSlice"
    " TensorScatterUpdate Tile Transpose Unpack _MklNativeConcatV2 _MklTranspose ";
constexpr std::string_view kRiskyOps =
    " Acos Acosh Asin Atanh Cosh Digamma Div Exp Expm1 FloorMod Inv Lgamma Log Log1p Mod Pow"
    " RealDiv Reciprocal ReciprocalGrad Rsqrt RsqrtGrad Sinh Sqrt SqrtGrad Xdivy Xlog1py Xlogy"
    " _UnaryOpsComposition ";

constexpr std::string_view kBoundedOps =
    " Abs MaxPool MaxPoolV2 Maximum Minimum Neg OnesLike Relu Relu6 Relu6Grad ReluGrad Sigmoid Sign"
    " Softmax Tanh ZerosLike _MklNativeMaxPool _MklSoftmax ";

bool Among(std::string_view ops, const std::string& op) {
  return absl::StrContains(ops, absl::StrCat(" ", op, " "));
}

bool StartsWithAny(const std::string& op, std::initializer_list<std::string_view> prefixes) {
  return absl::c_any_of(prefixes, [&](auto prefix) { return absl::StartsWith(op, prefix); });
}

bool Holds(const tf::DataTypeVector& types, tf::DataType type) {
  return absl::c_linear_search(types, type);
}

int FirstUnwrittenOutput(const tf::OpKernel& kernel) {
  const std::string& op = kernel.type_string();
  if (op == "Empty") {
    const auto init = kernel.def().attr().find("init");
    return init != kernel.def().attr().end() && init->second.b() ? INT_MAX : 0;
  }
  if (op == "TemporaryVariable" || StartsWithAny(op, {"_ParallelConcat", "_ScopedAllocator"})) {
    return 0;
  }
  // The rest are reserve space, which only some devices and modes fill.
  if (absl::StrContains(op, "FusedBatchNorm")) return 3;
  // oneDNN's pooling adds a workspace.
  if (absl::StartsWith(op, "_Mkl") && absl::StrContains(op, "MaxPool")) return 1;
  return INT_MAX;
}

bool TakesFloats(const tf::OpKernel& kernel) {
  return absl::c_any_of(kernel.input_types(), [](tf::DataType type) {
    return tf::DataTypeIsFloating(type) || tf::DataTypeIsComplex(type);
  });
}

Kind KindOf(const tf::OpKernel& kernel, std::string_view class_name, const Traits& traits) {
  const std::string& op = kernel.type_string();
  const auto& inputs = kernel.input_types();
  if (traits.is_xla) return Kind::kComputes;
  if (op == "_Arg") return Kind::kArgument;
  if (op == "_EagerConst") return Kind::kConstant;
  if (op == "_Retval") return Kind::kResult;
  if (Among(kPassingOps, op) || absl::EndsWith(class_name, "::CallOp")) return Kind::kPasses;
  if (Among(kMovingOps, op)) return Kind::kMoves;
  if (Among(kRiskyOps, op)) return Kind::kRisky;
  if (traits.writes_variables) return Kind::kComputes;
  // Python code that is given no floats is a source of data, as in Dataset.from_generator.
  const bool reads = inputs.empty() || Holds(inputs, tf::DT_STRING) ||
                     Holds(inputs, tf::DT_VARIANT) || Holds(inputs, tf::DT_RESOURCE) ||
                     traits.is_collective ||
                     (absl::StrContains(op, "PyFunc") && !TakesFloats(kernel));
  return reads ? Kind::kReads : Kind::kComputes;
}

}  // namespace

Traits TraitsOf(const tf::OpKernel& kernel, std::string_view class_name) {
  const std::string& op = kernel.type_string();
  Traits traits = {};
  traits.is_xla =
      absl::StrContains(class_name, "::Xla") && !absl::StrContains(class_name, "XlaCompileOp");
  traits.is_collective = absl::StartsWith(op, "Collective");
  traits.in_pipeline = absl::StrContains(op, "Dataset") || absl::StrContains(op, "Iterator") ||
                       absl::StartsWith(op, "Optional");
  traits.replaces_variable = op == "AssignVariableOp";
  traits.writes_variables =
      Holds(kernel.input_types(), tf::DT_RESOURCE) &&
      (traits.is_xla || StartsWithAny(op, {"Assign", "ResourceApply", "ResourceSparseApply",
                                           "ResourceScatter", "ResourceStridedSliceAssign"}));
  traits.reads_variables = (traits.writes_variables && !traits.replaces_variable) ||
                           StartsWithAny(op, {"ReadVariable", "_ReadVariable", "ResourceGather"});
  traits.kind = KindOf(kernel, class_name, traits);
  traits.bounded = Among(kBoundedOps, op) || (traits.kind == Kind::kMoves && op != "Cast" &&
                                              !traits.reads_variables && !traits.writes_variables);
  traits.forwards_input = Among(" ExpandDims Identity Reshape Squeeze StopGradient ", op);
  traits.stores = traits.kind == Kind::kReads || Holds(kernel.output_types(), tf::DT_VARIANT);
  traits.unpacks = traits.kind == Kind::kReads && (Holds(kernel.input_types(), tf::DT_VARIANT) ||
                                                   Holds(kernel.input_types(), tf::DT_RESOURCE));
  int stop;
  if (!traits.writes_variables || !kernel.InputRange("indices", &traits.indices_slot, &stop).ok()) {
    traits.indices_slot = -1;
  }
  traits.first_unwritten_output = FirstUnwrittenOutput(kernel);
  return traits;
}

}  // namespace tfndbg
