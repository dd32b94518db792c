#include "native/fuzz/shapes.h"

#include "absl/algorithm/container.h"
#include "native/fuzz/constants.h"

namespace tfndbg::fuzz {

Dims DimsOf(const tf::Tensor& tensor) {
  const auto sizes = tensor.shape().dim_sizes();
  return Dims(sizes.begin(), sizes.end());
}

tf::TensorShape ShapeOf(Dims dims) {
  dims.resize(std::min<size_t>(dims.size(), kHighestRank));
  // TensorShape multiplies from the left, so it can overflow before it reaches a zero dimension.
  const double limit = absl::c_linear_search(dims, 0) ? 0x1p62 : kMostElements;
  const auto product = [&] {
    return absl::c_accumulate(dims, 1.0,
                              [](double all, int64_t dim) { return dim ? all * dim : all; });
  };
  while (product() > limit) {
    int64_t& largest = *absl::c_max_element(dims);
    largest = largest > kMostElements ? 2 : largest / 2;
  }
  return tf::TensorShape(dims);
}

int64_t AnyDim(Random& random) {
  if (random.Percent(7)) return 0;
  if (random.Percent(85)) return random.OneOf({1, 1, 2, 2, 2, 3, 3, 4});
  if (const int64_t size = ComparedConstant(random);
      size > 0 && size <= kMostElements && random.Percent(10))
    return size;
  // Sizes near Eigen's packet widths and the lengths of unrolled loops.
  return random.Percent(70) ? random.Between(5, 10) : random.OneOf({16, 17, 33, 64, 129, 300});
}

Dims AnyDims(Random& random) {
  const int rank = random.Percent(3) ? random.Between(6, kHighestRank)
                                     : random.OneOf({0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 4, 4, 5});
  // Equal dimensions pass most shape checks. Later mutations make them differ.
  Dims dims(rank, random.Between(1, rank > 3 ? 2 : 4));
  if (random.Percent(40)) absl::c_generate(dims, [&] { return AnyDim(random); });
  return dims;
}

Dims RelatedDims(tf::DataType type, absl::Span<const tf::Tensor> others, Random& random) {
  if (others.empty()) return AnyDims(random);
  Dims dims = DimsOf(random.Among(others));
  const int64_t rank = dims.size(), size = rank ? random.Among(dims) : AnyDim(random);
  const int64_t rows = rank ? dims[0] : size;
  const bool indexes = type == tf::DT_INT32 || type == tf::DT_INT64;
  if (random.Percent(indexes ? 20 : 50)) return dims;
  if (random.Percent(indexes ? 35 : 25)) return {};
  switch (random.Below(12)) {
    case 0:
    case 1:
      return {rows};
    case 2:
    case 3:
      return {rank};
    case 4:
      return {size + random.Below(2)};
    case 5:
      return {rank ? dims.back() : 1};
    case 6:
      return random.Percent(50) ? Dims{rank, 2} : Dims{size, random.OneOf<int64_t>({rank, 1})};
    case 7:
      return Dims(dims.begin(), dims.begin() + random.Below(rank + 1));
    case 8:
      return Dims(dims.begin() + random.Below(rank + 1), dims.end());
    case 9:
      if (rank > 1) std::swap(dims[rank - 1], dims[rank - 2]);
      return dims;
    case 10:
      for (int64_t& dim : dims) dim = random.Percent(50) ? 1 : dim;
      return dims;
    default:
      return random.Percent(50) ? AnyDims(random) : Dims(random.Between(1, 5), size);
  }
}

}  // namespace tfndbg::fuzz
