// Protobuf's private fields change with each release, so this fills samples through the public
// API, and looks for the values in their bytes.
#include "native/hook/crash/node_def_layout.h"

#include <cstddef>
#include <cstring>

#include "tensorflow/core/framework/node_def.pb.h"
#include "tensorflow/core/framework/node_properties.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfndbg {
namespace {

namespace tf = ::tensorflow;
using Offsets = std::map<std::string, uint64_t>;

// No capacity, flag or field number is this.
constexpr int kCount = 1003;
constexpr uint64_t kUntagged = ~uint64_t{7};

uint64_t Address(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

template <typename Object, typename Field>
uint64_t Offset(const Object& object, const Field& field) {
  return Address(&field) - Address(&object);
}

template <typename Object, typename Word>
void Find(Offsets& layout, const char* key, const Object& object, Word wanted, Word mask = -1) {
  for (size_t offset = 0; offset + sizeof(Word) <= sizeof object; offset += sizeof(Word)) {
    Word word;
    std::memcpy(&word, reinterpret_cast<const char*>(&object) + offset, sizeof word);
    if ((word & mask) == wanted) layout.emplace(key, offset);
  }
}

void AddLists(Offsets& layout) {
  tf::AttrValue::ListValue list;
  layout["list.s"] = Offset(list, list.s());
  layout["list.i"] = Offset(list, list.i());
  layout["list.f"] = Offset(list, list.f());
  layout["list.b"] = Offset(list, list.b());
  layout["list.type"] = Offset(list, list.type());
  layout["list.shape"] = Offset(list, list.shape());
  layout["list.tensor"] = Offset(list, list.tensor());
  layout["list.func"] = Offset(list, list.func());

  // Newer releases keep the first elements inside the field.
  list.add_i(0);
  list.add_s("");
  layout["numbers.has_inline"] = Offset(list.i(), *list.i().data()) < sizeof list.i();
  layout["pointers.has_inline"] = Offset(list.s(), *list.s().data()) < sizeof list.s();
  while (list.i_size() < kCount) {
    list.add_i(0);
    list.add_s("");
  }
  Find(layout, "numbers.size", list.i(), kCount);
  Find(layout, "numbers.data", list.i(), Address(list.i().data()), kUntagged);
  Find(layout, "pointers.size", list.s(), kCount);
  Find(layout, "pointers.data", list.s(), Address(list.s().data()) - 8, kUntagged);
}

void AddValues(Offsets& layout) {
  tf::AttrValue value{};
  tf::TensorShapeProto& shape = *value.mutable_shape();
  Find(layout, "attr.value", value, Address(&shape));
  Find(layout, "attr.case", value, int{tf::AttrValue::kShape});
  layout["shape.dim"] = Offset(shape, shape.dim());
  auto& dim = *shape.add_dim();
  dim.set_size(kCount);
  Find(layout, "dim.size", dim, int64_t{kCount});

  // The last byte that changes. An earlier one may be the bit that says the field is set.
  char before[sizeof shape];
  std::memcpy(before, static_cast<const void*>(&shape), sizeof shape);
  shape.set_unknown_rank(true);
  for (size_t offset = 0; offset < sizeof shape; ++offset) {
    if (before[offset] != reinterpret_cast<const char*>(&shape)[offset]) {
      layout["shape.unknown_rank"] = offset;
    }
  }

  tf::NameAttrList& function = *value.mutable_func();
  function.set_name("name");
  Find(layout, "func.name", function, Address(&function.name()), kUntagged);
}

// A map's buckets have no public form. Protobuf 3 keeps them in an inner map.
template <typename Map>
auto AddBuckets(Offsets& layout, const Map& map, const void* key,
                int) -> decltype(void(map.table_), void(map.num_buckets_),
                                 void(map.num_elements_)) {
  layout["map.table"] = Offset(map, map.table_);
  layout["map.buckets"] = Offset(map, map.num_buckets_);
  layout["map.size"] = Offset(map, map.num_elements_);
  for (size_t index = 0; index < map.num_buckets_; ++index) {
    uint64_t entry;
    std::memcpy(&entry, &map.table_[index], sizeof entry);
    if (entry) layout["entry.key"] = Address(key) - entry;
  }
}

template <typename Map>
auto AddBuckets(Offsets& layout, const Map& map, const void* key,
                long) -> decltype(void(map.elements_)) {
  if (Offset(map, map.elements_) == 0) AddBuckets(layout, map.elements_, key, 0);
}

template <typename Map>
void AddBuckets(Offsets&, const Map&, const void*, ...) {}

void AddNode(Offsets& layout) {
  tf::NodeDef node;
  node.set_name("name");
  node.set_op("op");
  node.set_device("device");
  Find(layout, "node.name", node, Address(&node.name()), kUntagged);
  Find(layout, "node.op", node, Address(&node.op()), kUntagged);
  Find(layout, "node.device", node, Address(&node.device()), kUntagged);
  layout["node.input"] = Offset(node, node.input());
  layout["node.attr"] = Offset(node, node.attr());

  (*node.mutable_attr())["key"].set_i(0);
  const auto& entry = *node.attr().begin();
  layout["pair.value"] = Offset(entry.first, entry.second);
  layout["pair.size"] = sizeof entry;
  AddBuckets(layout, node.attr(), &entry.first, 0);
}

}  // namespace

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
Offsets WithNodeDefLayout(Offsets layout) {
  layout["kernel.properties"] = offsetof(tf::OpKernel, props_);
  layout["properties.node"] = offsetof(tf::NodeProperties, node_def);
  AddLists(layout);
  AddValues(layout);
  AddNode(layout);
  return layout;
}
#pragma GCC diagnostic pop

}  // namespace tfndbg
