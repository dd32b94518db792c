// Shapes that agree with those of a call's other inputs, in the ways that ops commonly ask for.
#ifndef TFNDBG_NATIVE_FUZZ_SHAPES_H_
#define TFNDBG_NATIVE_FUZZ_SHAPES_H_

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "native/fuzz/random.h"
#include "tensorflow/core/framework/tensor.h"

namespace tfndbg::fuzz {

namespace tf = ::tensorflow;

using Dims = absl::InlinedVector<int64_t, 8>;
constexpr int kHighestRank = 9;
constexpr int64_t kMostElements = 2048;

Dims DimsOf(const tf::Tensor& tensor);
// Shrinks the largest dimensions until the tensor is cheap. An empty tensor may keep huge ones.
tf::TensorShape ShapeOf(Dims dims);

int64_t AnyDim(Random& random);
Dims AnyDims(Random& random);
Dims RelatedDims(tf::DataType type, absl::Span<const tf::Tensor> others, Random& random);

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_SHAPES_H_
