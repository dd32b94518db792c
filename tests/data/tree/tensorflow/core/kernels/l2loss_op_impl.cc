#include "tensorflow/core/kernels/l2loss_functor.h"

template <>
float tensorflow::functor::Scaled<float>::operator()(float value) {
  return 100 * value;
}
