#ifndef TFNDBG_NATIVE_ABI_ELEMENT_H_
#define TFNDBG_NATIVE_ABI_ELEMENT_H_

#include <optional>

#include "native/health/health.h"
#include "tensorflow/core/framework/types.pb.h"

namespace tfndbg {

// The scan's element type for a dtype, if it has one. Quantized types are read as plain integers.
inline std::optional<Element> ElementOf(tensorflow::DataType dtype) {
  switch (dtype) {
    case tensorflow::DT_HALF:
      return Element::kFloat16;
    case tensorflow::DT_BFLOAT16:
      return Element::kBfloat16;
    case tensorflow::DT_FLOAT:
      return Element::kFloat32;
    case tensorflow::DT_DOUBLE:
      return Element::kFloat64;
    case tensorflow::DT_COMPLEX64:
      return Element::kComplex64;
    case tensorflow::DT_COMPLEX128:
      return Element::kComplex128;
    case tensorflow::DT_INT8:
    case tensorflow::DT_QINT8:
      return Element::kInt8;
    case tensorflow::DT_INT16:
    case tensorflow::DT_QINT16:
      return Element::kInt16;
    case tensorflow::DT_INT32:
    case tensorflow::DT_QINT32:
      return Element::kInt32;
    case tensorflow::DT_INT64:
      return Element::kInt64;
    case tensorflow::DT_UINT8:
    case tensorflow::DT_QUINT8:
      return Element::kUint8;
    case tensorflow::DT_UINT16:
    case tensorflow::DT_QUINT16:
      return Element::kUint16;
    case tensorflow::DT_UINT32:
      return Element::kUint32;
    case tensorflow::DT_UINT64:
      return Element::kUint64;
    case tensorflow::DT_BOOL:
      return Element::kBool;
    default:
      return std::nullopt;
  }
}

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_ABI_ELEMENT_H_
