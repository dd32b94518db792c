#include "native/fuzz/attributes.h"

#include "absl/algorithm/container.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "native/fuzz/values.h"
#include "tensorflow/core/framework/tensor.pb.h"

namespace tfndbg::fuzz {
namespace {

using Attribute = tf::OpDef::AttrDef;
using Values = tf::AttrValue::ListValue;

constexpr int kLongestList = 10;

tf::DataType AnyType(const Values& allowed, Random& random) {
  std::vector<tf::DataType> types;
  for (const int type : allowed.type()) {
    if (CanMake(tf::DataType(type))) types.push_back(tf::DataType(type));
  }
  if (!types.empty()) return random.Among(types);
  return random.OneOf({tf::DT_FLOAT, tf::DT_FLOAT, tf::DT_INT32, tf::DT_INT64, tf::DT_DOUBLE,
                       tf::DT_STRING, tf::DT_BOOL, tf::DT_UINT8, tf::DT_HALF, tf::DT_COMPLEX64});
}

tf::TensorShapeProto AnyShape(Random& random) {
  tf::TensorShapeProto shape;
  if (random.Percent(10)) {
    shape.set_unknown_rank(true);
    return shape;
  }
  for (const int64_t dim : AnyDims(random))
    shape.add_dim()->set_size(random.Percent(10) ? -1 : dim);
  return shape;
}

bool CountsTensors(const tf::OpDef& op, const Attribute& attribute) {
  const auto counted = [&](const auto& argument) {
    return argument.number_attr() == attribute.name();
  };
  return absl::c_any_of(op.input_arg(), counted) || absl::c_any_of(op.output_arg(), counted);
}

// Replaces one item. A single value is handled as a list of one.
void ChangeItem(absl::string_view kind, const Values& allowed, Values& values, int index,
                Random& random) {
  const auto item = [&](auto* items) -> auto& {
    while (items->size() <= index) items->Add();
    return *items->Mutable(index);
  };
  if (kind == "string") {
    std::string& text = item(values.mutable_s());
    text = allowed.s_size() ? random.Among(allowed.s()) : NextText(text, random);
  } else if (kind == "int") {
    int64_t& number = item(values.mutable_i());
    number = allowed.i_size() ? random.Among(allowed.i()) : NextInteger(number, random);
  } else if (kind == "float") {
    item(values.mutable_f()) = AnyReal(random);
  } else if (kind == "bool") {
    item(values.mutable_b()) = allowed.b_size() ? random.Among(allowed.b()) : random.Percent(50);
  } else if (kind == "type") {
    item(values.mutable_type()) = AnyType(allowed, random);
  } else if (kind == "shape") {
    item(values.mutable_shape()) = AnyShape(random);
  } else if (kind == "tensor") {
    NewTensor(AnyType({}, random), AnyDims(random), {}, random)
        .AsProtoField(&item(values.mutable_tensor()));
  }
}

int LengthOf(const Values& values) {
  return values.s_size() + values.i_size() + values.f_size() + values.b_size() +
         values.type_size() + values.shape_size() + values.tensor_size();
}

// A list like strides, ksize or paddings: all ones or all zeros, except that the spatial dimensions
// of NHWC or NCHW may differ.
void NewWindow(Values& values, int length, Random& random) {
  const int64_t neutral = random.Percent(75), inner = random.OneOf({neutral, neutral, neutral + 1});
  const int width = length < 8 ? 1 : 2, first = random.Percent(80) ? width : 2 * width;
  for (int i = 0; i < length; ++i) {
    values.add_i(i >= first && i < length - 2 * width + first ? inner : neutral);
  }
}

void ChangeList(absl::string_view kind, const Attribute& attribute, const Values& allowed,
                Values& values, Random& random) {
  if (LengthOf(values) > 0 && random.Percent(70)) {
    return ChangeItem(kind, allowed, values, random.Below(LengthOf(values)), random);
  }
  values.Clear();
  const int length = std::max<int>(
      std::min<int64_t>(attribute.minimum(), kLongestList),
      kind == "int" ? random.OneOf({0, 1, 1, 2, 2, 3, 4, 4, 4, 4, 5, 5, 8, kLongestList})
                    : random.OneOf({0, 1, 1, 1, 2, 2, 3}));
  if (kind == "int" && random.Percent(75)) return NewWindow(values, length, random);
  for (int i = 0; i < length; ++i) ChangeItem(kind, allowed, values, i, random);
}

const Values* ConstraintOn(const Attribute& attribute, const Kernel& kernel) {
  for (const auto& constraint : kernel.definition.constraint()) {
    if (constraint.name() == attribute.name()) return &constraint.allowed_values().list();
  }
  return nullptr;
}

void Change(const tf::OpDef& op, const Attribute& attribute, const Kernel& kernel,
            tf::NodeDef& node, Random& random) {
  tf::AttrValue& value = (*node.mutable_attr())[attribute.name()];
  const Values* constraint = ConstraintOn(attribute, kernel);
  const Values& allowed = constraint ? *constraint : attribute.allowed_values().list();
  absl::string_view kind = attribute.type();
  if (absl::ConsumePrefix(&kind, "list(") && absl::ConsumeSuffix(&kind, ")")) {
    return ChangeList(kind, attribute, allowed, *value.mutable_list(), random);
  }
  if (CountsTensors(op, attribute)) {
    return value.set_i(attribute.minimum() + random.OneOf({0, 0, 1, 1, 2, 3}));
  }
  Values one;
  if (kind == "string") one.add_s(value.s());
  if (kind == "int") one.add_i(value.i());
  ChangeItem(kind, allowed, one, 0, random);
  if (one.s_size()) value.set_s(one.s(0));
  if (one.f_size()) value.set_f(one.f(0));
  if (one.b_size()) value.set_b(one.b(0));
  if (one.type_size()) value.set_type(one.type(0));
  if (one.shape_size()) *value.mutable_shape() = one.shape(0);
  if (one.tensor_size()) *value.mutable_tensor() = one.tensor(0);
  if (one.i_size()) {
    const bool too_low = attribute.has_minimum() && one.i(0) < attribute.minimum();
    value.set_i(too_low ? attribute.minimum() + random.Below(3) : one.i(0));
  }
}

}  // namespace

void Constrain(const tf::OpDef& op, const Kernel& kernel, tf::NodeDef& node, Random& random) {
  for (const Attribute& attribute : op.attr()) {
    if (!ConstraintOn(attribute, kernel)) continue;
    node.mutable_attr()->erase(attribute.name());
    Change(op, attribute, kernel, node, random);
  }
  node.mutable_attr()->erase("_kernel");
  if (!kernel.definition.label().empty()) {
    (*node.mutable_attr())["_kernel"].set_s(kernel.definition.label());
  }
}

tf::NodeDef NewAttributes(const tf::OpDef& op, const Kernel& kernel, Random& random) {
  tf::NodeDef node;
  for (const Attribute& attribute : op.attr()) {
    if (attribute.has_default_value()) {
      (*node.mutable_attr())[attribute.name()] = attribute.default_value();
      if (random.Percent(75)) continue;
    }
    Change(op, attribute, kernel, node, random);
  }
  Constrain(op, kernel, node, random);
  return node;
}

void ChangeAttribute(const tf::OpDef& op, const Kernel& kernel, tf::NodeDef& node, Random& random) {
  std::vector<const Attribute*> free;
  for (const Attribute& attribute : op.attr()) {
    if (!ConstraintOn(attribute, kernel)) free.push_back(&attribute);
  }
  if (!free.empty()) Change(op, *random.Among(free), kernel, node, random);
}

}  // namespace tfndbg::fuzz
