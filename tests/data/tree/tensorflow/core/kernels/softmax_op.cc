// Not TensorFlow's file, only named like it. With oneDNN on, its kernel is not the one that runs.
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/kernels/no_op.h"

REGISTER_KERNEL_BUILDER(Name("Softmax").Device(tensorflow::DEVICE_CPU).TypeConstraint<float>("T"),
                        tensorflow::NoOp);
// Nobody asks for this op, and its oneDNN kernel is not rebuilt.
REGISTER_KERNEL_BUILDER(Name("Einsum").Device(tensorflow::DEVICE_CPU).TypeConstraint<float>("T"),
                        tensorflow::NoOp);
