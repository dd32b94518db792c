#include "native/hook/watch/traits.h"

#include <climits>

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "native/hook/intercept/call.h"

namespace tfndbg {
namespace {

bool Holds(const tf::DataTypeVector& types, tf::DataType type) {
  return absl::c_linear_search(types, type);
}

int FirstUnwrittenOutput(const tf::OpKernel& kernel, const OpTable& table) {
  const std::string& op = kernel.type_string();
  if (table.Has(op, "LEAVES_OUTPUTS_UNWRITTEN")) {
    const auto init = kernel.def().attr().find("init");
    return init != kernel.def().attr().end() && init->second.b() ? INT_MAX : 0;
  }
  if (table.Has(op, "HAS_RESERVE_SPACE")) return 3;
  return table.Has(op, "HAS_WORKSPACE") ? 1 : INT_MAX;
}

bool TakesFloats(const tf::OpKernel& kernel) {
  return absl::c_any_of(kernel.input_types(), [](tf::DataType type) {
    return tf::DataTypeIsFloating(type) || tf::DataTypeIsComplex(type);
  });
}

Kind KindOf(const tf::OpKernel& kernel, std::string_view class_name, const Traits& traits,
            const OpTable& table) {
  const std::string& op = kernel.type_string();
  const auto& inputs = kernel.input_types();
  if (traits.is_xla) return Kind::kComputes;
  if (op == "_Arg") return Kind::kArgument;
  if (op == "_EagerConst") return Kind::kConstant;
  if (op == "_Retval") return Kind::kResult;
  if (table.Has(op, "PASSES") || absl::EndsWith(class_name, "::CallOp")) return Kind::kPasses;
  if (table.Has(op, "MOVES")) return Kind::kMoves;
  if (table.Has(op, "RISKY")) return Kind::kRisky;
  if (traits.writes_variables) return Kind::kComputes;
  // Python code that is given no floats is a source of data, as in Dataset.from_generator.
  const bool reads = inputs.empty() || Holds(inputs, tf::DT_STRING) ||
                     Holds(inputs, tf::DT_VARIANT) || Holds(inputs, tf::DT_RESOURCE) ||
                     traits.is_collective || (table.Has(op, "RUNS_PYTHON") && !TakesFloats(kernel));
  return reads ? Kind::kReads : Kind::kComputes;
}

}  // namespace

Traits TraitsOf(const tf::OpKernel& kernel, const std::string& class_name, const OpTable& table) {
  const auto has = [&](const char* trait) { return table.Has(kernel.type_string(), trait); };
  Traits traits = {};
  traits.is_xla = table.Has(class_name, "XLA_KERNEL_CLASS");
  traits.is_collective = has("COLLECTIVE");
  traits.in_pipeline = has("IN_PIPELINE");
  traits.writes_variables =
      Holds(kernel.input_types(), tf::DT_RESOURCE) && (traits.is_xla || has("WRITES_VARIABLES"));
  traits.reads_variables =
      (traits.writes_variables && !has("REPLACES_VARIABLE")) || has("READS_VARIABLES");
  traits.kind = KindOf(kernel, class_name, traits, table);
  traits.bounded = has("BOUNDED") || (traits.kind == Kind::kMoves && !has("CONVERTS") &&
                                      !traits.reads_variables && !traits.writes_variables);
  traits.forwards_input = has("FORWARDS_INPUT");
  traits.stores = traits.kind == Kind::kReads || Holds(kernel.output_types(), tf::DT_VARIANT);
  traits.unpacks = traits.kind == Kind::kReads && (Holds(kernel.input_types(), tf::DT_VARIANT) ||
                                                   Holds(kernel.input_types(), tf::DT_RESOURCE));
  int stop;
  if (!traits.writes_variables || !kernel.InputRange("indices", &traits.indices_slot, &stop).ok()) {
    traits.indices_slot = -1;
  }
  traits.scatters_nd = has("SCATTERS_ND");
  traits.first_unwritten_output = FirstUnwrittenOutput(kernel, table);
  return traits;
}

}  // namespace tfndbg
