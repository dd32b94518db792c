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
  const auto is_set = [&](const char* name) {
    const auto attribute = kernel.def().attr().find(name);
    return attribute != kernel.def().attr().end() && attribute->second.b();
  };
  if (table.Has(op, "LEAVES_OUTPUTS_UNWRITTEN")) return is_set("init") ? INT_MAX : 0;
  if (table.Has(op, "HAS_OPTIONAL_VECTORS")) {
    return is_set("compute_v") || is_set("compute_uv") ? INT_MAX : 1;
  }
  if (table.Has(op, "HAS_RESERVE_SPACE")) return 3;
  return table.Has(op, "HAS_WORKSPACE") ? 1 : INT_MAX;
}

bool HoldsComplex(const tf::DataTypeVector& types) {
  return absl::c_any_of(types, tf::DataTypeIsComplex);
}

bool HoldsFloats(const tf::DataTypeVector& types) {
  return HoldsComplex(types) || absl::c_any_of(types, tf::DataTypeIsFloating);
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
  // Text, or Python code, with no floats to compute on can only be a source of data.
  const bool source = Holds(inputs, tf::DT_STRING) || table.Has(op, "RUNS_PYTHON");
  const bool reads = inputs.empty() || traits.in_pipeline || table.Has(op, "CONTAINER") ||
                     table.Has(op, "PARSES") || (source && !HoldsFloats(inputs));
  return reads ? Kind::kReads : Kind::kComputes;
}

}  // namespace

Traits TraitsOf(const tf::OpKernel& kernel, const std::string& class_name, const OpTable& table) {
  const auto has = [&](const char* trait) { return table.Has(kernel.type_string(), trait); };
  Traits traits = {};
  traits.is_xla = table.Has(class_name, "XLA_KERNEL_CLASS");
  traits.compiles_cluster = has("COMPILES_CLUSTER");
  traits.runs_cluster = has("RUNS_CLUSTER");
  traits.gets_next = has("GETS_NEXT");
  traits.is_collective = has("COLLECTIVE");
  traits.in_pipeline = has("IN_PIPELINE");
  traits.writes_variables =
      Holds(kernel.input_types(), tf::DT_RESOURCE) && (traits.is_xla || has("WRITES_VARIABLES"));
  traits.reads_variables =
      (traits.writes_variables && !has("REPLACES_VARIABLE")) || has("READS_VARIABLES");
  traits.kind = KindOf(kernel, class_name, traits, table);
  const auto &inputs = kernel.input_types(), &outputs = kernel.output_types();
  const bool has_variable = traits.reads_variables || traits.writes_variables;
  traits.uses_resources = Holds(inputs, tf::DT_RESOURCE) && !has_variable &&
                          traits.kind != Kind::kPasses && !has("HOUSEKEEPING");
  const bool has_variant = Holds(inputs, tf::DT_VARIANT) || Holds(outputs, tf::DT_VARIANT);
  // The magnitude or the sigmoid of a finite complex number can overflow.
  traits.bounded = (has("BOUNDED") && !HoldsComplex(inputs)) ||
                   (traits.kind == Kind::kMoves && !has("CONVERTS") && !has_variable);
  traits.makes_integers = has("CONVERTS") && absl::c_any_of(outputs, tf::DataTypeIsInteger);
  traits.reads_file = has("READS_FILE");
  traits.forwards_input = has("FORWARDS_INPUT") || has("ROUTES_INPUTS");
  const auto is_function = [](const auto& attribute) {
    return attribute.second.has_func() || attribute.second.list().func_size() > 0;
  };
  traits.calls_function = !traits.is_xla && (absl::EndsWith(class_name, "::CallOp") ||
                                             absl::c_any_of(kernel.def().attr(), is_function));
  traits.stores = traits.kind == Kind::kReads || Holds(outputs, tf::DT_VARIANT) ||
                  (Holds(inputs, tf::DT_RESOURCE) && !has_variable);
  traits.unpacks = traits.kind == Kind::kReads &&
                   (Holds(inputs, tf::DT_VARIANT) || Holds(inputs, tf::DT_RESOURCE));
  traits.copies_elements = has("COPIES_ELEMENTS");
  const bool ignores_values = has("IGNORES_VALUES");
  traits.opens_variants = traits.kind == Kind::kComputes && has_variant && !ignores_values &&
                          (HoldsFloats(outputs) || Holds(outputs, tf::DT_VARIANT));
  // A kernel whose only output is text, such as that of tf.print, shows a value and masks nothing.
  traits.uses_values = !ignores_values && traits.kind != Kind::kPasses &&
                       traits.kind != Kind::kArgument &&
                       (traits.writes_variables || absl::c_any_of(outputs, [](tf::DataType type) {
                          return type != tf::DT_STRING && type != tf::DT_RESOURCE;
                        }));
  int stop;
  if (!traits.writes_variables || !kernel.InputRange("indices", &traits.indices_slot, &stop).ok()) {
    traits.indices_slot = -1;
  }
  traits.scatters_nd = has("SCATTERS_ND");
  traits.first_unwritten_output = FirstUnwrittenOutput(kernel, table);
  return traits;
}

}  // namespace tfndbg
