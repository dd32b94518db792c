// Our own shape functions. The lambdas' numbers are those of other ops in the stock file.
#include "tensorflow/core/framework/op.h"

namespace tensorflow {

REGISTER_OP("Rint")
    .Input("x: T")
    .Output("y: T")
    .Attr("T: {bfloat16, half, float, double}")
    .SetShapeFn([](auto*) { return absl::InvalidArgumentError("our shape function"); });

REGISTER_OP("Log").Input("another: int32").SetShapeFn([](auto*) {
  return absl::InvalidArgumentError("the wrong definition");
});

}  // namespace tensorflow
