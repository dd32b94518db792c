// Enough float32 kernels to train a small model. Soft placement sends other ops to the CPU. As on
// a GPU, the enqueued work has only addresses, and keeps no tensor alive.
#include "tensorflow/c/kernels.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <vector>

#include "far.h"

namespace {

using Shape = std::vector<int64_t>;

int64_t Size(const Shape& shape) {
  int64_t size = 1;
  for (int64_t dim : shape) size *= dim;
  return size;
}

struct Array {
  // Releases `tensor`, since an extra reference would keep its buffer from being forwarded.
  explicit Array(TF_Tensor* tensor) {
    if (!tensor) return;
    address = TF_TensorData(tensor);
    for (int i = 0; i < TF_NumDims(tensor); ++i) shape.push_back(TF_Dim(tensor, i));
    TF_DeleteTensor(tensor);
  }

  template <typename T = float>
  T& at(int64_t index) const {
    return static_cast<T*>(Backing(address))[index];
  }

  void* address = nullptr;
  Shape shape;
};

// One call of a kernel. An error in `status` fails the op, and nothing more is enqueued.
struct Call {
  explicit Call(TF_OpKernelContext* context) : context(context) {}
  ~Call() {
    if (!ok()) TF_OpKernelContext_Failure(context, status);
    TF_DeleteStatus(status);
  }

  bool ok() const { return TF_GetCode(status) == TF_OK; }
  void Refuse(const char* why) { TF_SetStatus(status, TF_INVALID_ARGUMENT, why); }

  Array Input(int index) {
    TF_Tensor* tensor = nullptr;
    TF_GetInput(context, index, &tensor, status);
    return Array(tensor);
  }

  std::vector<int32_t> HostInput(int index) {
    const Array array = Input(index);
    const auto* start = static_cast<const int32_t*>(array.address);
    return {start, start + Size(array.shape)};
  }

  // Overwrites one of the `reusable` inputs if nothing else refers to it.
  Array Output(const Shape& shape, const std::vector<int>& reusable = {}) {
    int reused;
    Array output(TF_ForwardInputOrAllocateOutput(context, reusable.data(), reusable.size(), 0,
                                                 shape.data(), shape.size(), &reused, status));
    far_state.last_output = reinterpret_cast<int64_t>(output.address);
    return output;
  }

  SP_Stream stream() { return TF_GetStream(context, status); }

  void Launch(std::function<void()> work) {
    if (ok()) stream()->EnqueueKernel(std::move(work));
  }

  TF_OpKernelContext* const context;
  TF_Status* const status = TF_NewStatus();
};

// Maps a flat index in `whole` to one in `part`, which broadcasts to it.
int64_t BroadcastIndex(int64_t index, const Shape& whole, const Shape& part) {
  int64_t result = 0, stride = 1;
  for (size_t back = 1; back <= part.size(); ++back) {
    const int64_t dim = whole[whole.size() - back];
    if (part[part.size() - back] != 1) {
      result += index % dim * stride;
      stride *= dim;
    }
    index /= dim;
  }
  return result;
}

// The boolean attributes that any of these kernels has.
struct Attributes {
  TF_Bool transpose_a = false, transpose_b = false, keep_dims = false;
};

void* ReadAttributes(TF_OpKernelConstruction* construction) {
  auto* attributes = new Attributes;
  TF_Status* absent = TF_NewStatus();
  TF_OpKernelConstruction_GetAttrBool(construction, "transpose_a", &attributes->transpose_a,
                                      absent);
  TF_OpKernelConstruction_GetAttrBool(construction, "transpose_b", &attributes->transpose_b,
                                      absent);
  TF_OpKernelConstruction_GetAttrBool(construction, "keep_dims", &attributes->keep_dims, absent);
  TF_DeleteStatus(absent);
  return attributes;
}

template <auto kFunction>
void Unary(void*, TF_OpKernelContext* context) {
  Call call(context);
  const Array x = call.Input(0), y = call.Output(x.shape, {0});
  call.Launch([=] {
    using Result = decltype(kFunction(0.f));
    for (int64_t i = 0, n = Size(y.shape); i < n; ++i) y.at<Result>(i) = kFunction(x.at(i));
  });
}

template <auto kFunction>
void Binary(void*, TF_OpKernelContext* context) {
  Call call(context);
  const Array a = call.Input(0), b = call.Input(1);
  Shape shape(std::max(a.shape.size(), b.shape.size()), 1);
  for (const Shape& given : {a.shape, b.shape}) {
    for (size_t back = 1; back <= given.size(); ++back) {
      int64_t& dim = shape[shape.size() - back];
      const int64_t wanted = given[given.size() - back];
      if (dim == 1) dim = wanted;
      if (wanted != 1 && wanted != dim) return call.Refuse("Incompatible shapes");
    }
  }
  const Array y = call.Output(shape, {0, 1});
  call.Launch([=] {
    for (int64_t i = 0, n = Size(shape); i < n; ++i) {
      y.at(i) = kFunction(a.at(BroadcastIndex(i, shape, a.shape)),
                          b.at(BroadcastIndex(i, shape, b.shape)));
    }
  });
}

void MatMul(void* kernel, TF_OpKernelContext* context) {
  Call call(context);
  const bool ta = static_cast<Attributes*>(kernel)->transpose_a;
  const bool tb = static_cast<Attributes*>(kernel)->transpose_b;
  const Array a = call.Input(0), b = call.Input(1);
  if (a.shape.size() != 2 || b.shape.size() != 2 || a.shape[ta ? 0 : 1] != b.shape[tb ? 1 : 0]) {
    return call.Refuse("Matrix size-incompatible");
  }
  const int64_t rows = a.shape[ta ? 1 : 0], inner = a.shape[ta ? 0 : 1];
  const int64_t columns = b.shape[tb ? 0 : 1];
  const Array y = call.Output({rows, columns});
  call.Launch([=] {
    const float *left = &a.at(0), *right = &b.at(0);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        float sum = 0;
        for (int64_t k = 0; k < inner; ++k) {
          sum +=
              left[ta ? k * rows + i : i * inner + k] * right[tb ? j * inner + k : k * columns + j];
        }
        y.at(i * columns + j) = sum;
      }
    }
  });
}

template <typename T>
void Reduce(void* kernel, TF_OpKernelContext* context, T initial, T (*combine)(T, T)) {
  Call call(context);
  const Array x = call.Input(0);
  const int rank = x.shape.size();
  std::vector<bool> reduced(rank);
  for (int axis : call.HostInput(1)) {
    if (axis < -rank || axis >= rank) return call.Refuse("Invalid reduction dimension");
    reduced[(axis + rank) % rank] = true;
  }
  Shape kept, dropped;
  for (int axis = 0; axis < rank; ++axis) {
    kept.push_back(reduced[axis] ? 1 : x.shape[axis]);
    if (!reduced[axis]) dropped.push_back(x.shape[axis]);
  }
  const Array y = call.Output(static_cast<Attributes*>(kernel)->keep_dims ? kept : dropped);
  call.Launch([=] {
    std::fill_n(&y.at<T>(0), Size(kept), initial);
    for (int64_t i = 0, n = Size(x.shape); i < n; ++i) {
      T& total = y.at<T>(BroadcastIndex(i, x.shape, kept));
      total = combine(total, x.at<T>(i));
    }
  });
}

template <typename T, int kSign>
void Update(void*, TF_OpKernelContext* context) {
  Call call(context);
  const Array change = call.Input(1);
  UpdateVariable(context, [&](const void* before, void* after) {
    const auto* from = static_cast<const T*>(Backing(before));
    auto* to = static_cast<T*>(Backing(after));
    call.Launch([=] {
      for (int64_t i = 0, n = Size(change.shape); i < n; ++i)
        to[i] = from[i] + kSign * change.at<T>(i);
    });
  });
}

// Finishes on the stream's own thread, where waiting for the stream would deadlock.
void AsyncLog1p(void*, TF_OpKernelContext* context, TF_AsyncOpKernelDoneCallback* done) {
  Unary<log1pf>(nullptr, context);
  SP_Stream stream = Call(context).stream();
  // `done` points to a std::function on the caller's stack.
  stream->Enqueue(*reinterpret_cast<std::function<void()>*>(done));
  stream->Poll(stream->End());
}

float Add(float a, float b) { return a + b; }
float Sub(float a, float b) { return a - b; }
float Mul(float a, float b) { return a * b; }
float Div(float a, float b) { return a / b; }
float Max(float a, float b) { return a > b || std::isnan(a) ? a : b; }
float Neg(float x) { return -x; }
float Square(float x) { return x * x; }
float Reciprocal(float x) { return 1 / x; }
float Relu(float x) { return Max(x, 0); }
float ReluGrad(float gradient, float x) { return x > 0 ? gradient : 0; }
float SqrtGrad(float y, float gradient) { return 0.5f * gradient / y; }
bool IsFinite(float x) { return std::isfinite(x); }
bool And(bool a, bool b) { return a && b; }

void Sum(void* kernel, TF_OpKernelContext* context) { Reduce(kernel, context, 0.f, Add); }
void Largest(void* kernel, TF_OpKernelContext* context) { Reduce(kernel, context, -INFINITY, Max); }
void All(void* kernel, TF_OpKernelContext* context) { Reduce(kernel, context, true, And); }

using Types = std::vector<std::pair<const char*, TF_DataType>>;

void Register(const char* op, TF_KernelBuilder* builder, const Types& types) {
  TF_Status* status = TF_NewStatus();
  for (auto [name, type] : types) TF_KernelBuilder_TypeConstraint(builder, name, type, status);
  TF_RegisterKernelBuilder(op, builder, status);
  TF_DeleteStatus(status);
}

void Register(const char* op, void (*compute)(void*, TF_OpKernelContext*),
              const Types& types = {{"T", TF_FLOAT}}, const char* host_input = nullptr) {
  const auto destroy = [](void* kernel) { delete static_cast<Attributes*>(kernel); };
  TF_KernelBuilder* builder = TF_NewKernelBuilder(op, "FAR", ReadAttributes, compute, destroy);
  if (host_input) TF_KernelBuilder_HostMemory(builder, host_input);
  Register(op, builder, types);
}

// TensorFlow's fallback kernels for these ops would touch the variable from the host.
template <typename T>
void RegisterVariables(TF_DataType type) {
  Register("AssignAddVariableOp", Update<T, 1>, {{"dtype", type}}, "resource");
  Register("AssignSubVariableOp", Update<T, -1>, {{"dtype", type}}, "resource");
}

}  // namespace

extern "C" void TF_InitKernel() {
  Register("Exp", Unary<expf>);
  Register("Log", Unary<logf>);
  Register("Neg", Unary<Neg>);
  Register("Reciprocal", Unary<Reciprocal>);
  Register("Relu", Unary<Relu>);
  Register("Sqrt", Unary<sqrtf>);
  Register("Square", Unary<Square>);
  Register("Tanh", Unary<tanhf>);
  Register("Add", Binary<Add>);
  Register("AddV2", Binary<Add>);
  Register("Div", Binary<Div>);
  Register("Maximum", Binary<Max>);
  Register("Mul", Binary<Mul>);
  Register("RealDiv", Binary<Div>);
  Register("ReluGrad", Binary<ReluGrad>);
  Register("SqrtGrad", Binary<SqrtGrad>);
  Register("Sub", Binary<Sub>);
  Register("MatMul", MatMul);
  Register("Max", Largest, {{"T", TF_FLOAT}, {"Tidx", TF_INT32}}, "reduction_indices");
  Register("Sum", Sum, {{"T", TF_FLOAT}, {"Tidx", TF_INT32}}, "reduction_indices");
  Register("Log1p", TF_NewAsyncKernelBuilder("Log1p", "FAR", nullptr, AsyncLog1p, nullptr),
           {{"T", TF_FLOAT}});
  RegisterVariables<float>(TF_FLOAT);
  RegisterVariables<int32_t>(TF_INT32);
  RegisterVariables<int64_t>(TF_INT64);
  if (!getenv("FAR_NO_IS_FINITE")) {
    Register("IsFinite", Unary<IsFinite>);
    Register("All", All, {{"Tidx", TF_INT32}}, "reduction_indices");
  }
}
