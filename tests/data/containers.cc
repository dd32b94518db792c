// Values for the debuggers' printers. They are globals, so that any stop can show them.
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "Eigen/Core"
#include "absl/container/fixed_array.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/inlined_vector.h"
#include "absl/container/node_hash_map.h"
#include "absl/types/span.h"
#include "tensorflow/core/framework/node_def.pb.h"

float six[] = {1, 2, 3, 4, 5, 6};

absl::flat_hash_set<int> AllButOneErased() {
  absl::flat_hash_set<int> set;
  for (int i = 0; i < 100; ++i) set.insert(i);
  for (int i = 0; i < 100; ++i) set.erase(i == 41 ? -1 : i);
  return set;
}

tensorflow::NodeDef WithEachKindOfAttribute() {
  tensorflow::NodeDef node;
  node.set_name("pool");
  node.set_op("Pool");
  node.set_device("/CPU:0");
  node.add_input("x");
  node.add_input("^y");
  auto& attributes = *node.mutable_attr();
  attributes["T"].set_type(tensorflow::DT_HALF);
  attributes["b"].set_b(true);
  attributes["empty"].mutable_list();
  attributes["f"].set_f(0.25);
  attributes["func"].mutable_func()->set_name("body");
  attributes["i"].set_i(-7);
  for (int i : {1, -2, 3}) attributes["ints"].mutable_list()->add_i(i);
  attributes["one"].mutable_list()->add_f(1.5);
  attributes["rank"].mutable_shape()->set_unknown_rank(true);
  attributes["s"].set_s("SAME");
  for (int size : {4, -1}) attributes["shape"].mutable_shape()->add_dim()->set_size(size);
  attributes["texts"].mutable_list()->add_s("Relu");
  return node;
}

struct Held {
  std::vector<long> vector = {11, 12};
  std::string text = "a string of more than 15 bytes";
  std::map<std::string, int> ordered = {{"left", 21}};
  std::unordered_map<int, int> unordered = {{22, 23}};
  absl::InlinedVector<int, 2> inlined = {31, 32}, spilled = {33, 34, 35};
  absl::FixedArray<int> fixed = {36, 37};
  absl::Span<const float> span{six + 1, 2};
  absl::flat_hash_map<std::string, int> flat = {{"right", 42}};
  absl::flat_hash_map<int, int> tiny = {{43, 44}}, none;
  absl::flat_hash_set<int> erased = AllButOneErased();
  absl::node_hash_map<int, int> nodes = {{45, 46}, {47, 48}};
  Eigen::Map<Eigen::MatrixXf> columns{six, 2, 3};
  Eigen::Map<const Eigen::Matrix<float, 2, Eigen::Dynamic, Eigen::RowMajor>> rows{six, 2, 3};
  Eigen::Map<Eigen::ArrayXf, 0, Eigen::InnerStride<>> odd{six, 3, Eigen::InnerStride<>(2)};
  tensorflow::NodeDef node = WithEachKindOfAttribute();
} held;
