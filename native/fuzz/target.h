// The op under test: its definition, its kernels, and calls of them.
#ifndef TFNDBG_NATIVE_FUZZ_TARGET_H_
#define TFNDBG_NATIVE_FUZZ_TARGET_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "native/swap/swap.h"
#include "tensorflow/core/framework/kernel_def.pb.h"

namespace tfndbg::fuzz {

namespace tf = ::tensorflow;

struct Kernel {
  tf::KernelDef definition;
  CreateKernel create;
};

// A NodeDef that TensorFlow would accept, and that one of the target's kernels serves.
struct Node {
  tf::NodeDef definition;
  std::string bytes;
  tf::DataTypeVector input_types, output_types;
  const Kernel* kernel;
  // Kept between calls, unless the op has state.
  std::unique_ptr<tf::OpKernel> instance;
};

struct Call {
  std::shared_ptr<Node> node;
  std::vector<tf::Tensor> inputs;
};

// False for resources, variants and references.
bool CanMake(tf::DataType type);

class Target {
 public:
  explicit Target(const std::string& name);

  // Null if the process has no such op.
  const tf::OpDef* op() const { return op_; }
  const std::vector<Kernel>& kernels() const { return kernels_; }

  // Narrows the kernels to `dtypes`. None is left if the op takes none of them.
  void KeepOnly(const std::vector<int>& dtypes);

  // Null if the definition is invalid, or matches none of the kernels.
  std::shared_ptr<Node> NodeFor(const tf::NodeDef& definition);

  // A corpus entry is an AttrValue.ListValue: the NodeDef in `s`, and the inputs in `tensor`.
  std::optional<Call> Parse(absl::string_view entry);
  static std::string Serialize(const Call& call);

 private:
  std::shared_ptr<Node> NodeForBytes(const std::string& bytes);
  std::shared_ptr<Node> MakeNode(const std::string& bytes) const;

  const tf::OpDef* op_ = nullptr;
  std::vector<Kernel> kernels_;
  absl::flat_hash_map<std::string, std::shared_ptr<Node>> nodes_;
};

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_TARGET_H_
