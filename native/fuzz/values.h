// Numbers, strings and the contents of tensors.
#ifndef TFNDBG_NATIVE_FUZZ_VALUES_H_
#define TFNDBG_NATIVE_FUZZ_VALUES_H_

#include <optional>

#include "native/fuzz/random.h"
#include "native/fuzz/shapes.h"

namespace tfndbg::fuzz {

// Empty unless the tensor holds signed integers.
std::optional<int64_t> IntegerAt(const tf::Tensor& tensor, int64_t index);
// Near `value`, small, or now and then at an edge of some integer type.
int64_t NextInteger(int64_t value, Random& random);
double AnyReal(Random& random);
std::string NextText(std::string text, Random& random);

// Integers often repeat the dimensions of `others`, or stay within them, as sizes and indices do.
tf::Tensor NewTensor(tf::DataType type, const Dims& dims, absl::Span<const tf::Tensor> others,
                     Random& random);
// Stretches the values over the new shape, which keeps their range and their order.
tf::Tensor Converted(const tf::Tensor& tensor, tf::DataType type, const Dims& dims, Random& random);
void ChangeElement(tf::Tensor& tensor, Random& random);
// Replaces `from` with `to`, but only in a tensor small enough to be a size or a shape.
void ReplaceSize(tf::Tensor& tensor, int64_t from, int64_t to);

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_VALUES_H_
