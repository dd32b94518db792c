// Kernels that share memory in many ways. With racy=True, each lacks what would make it safe.
#include <cstring>
#include <thread>

#include "absl/synchronization/blocking_counter.h"
#include "absl/synchronization/notification.h"
#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/kernels/linalg/linalg_ops_common.h"
#include "tensorflow/core/kernels/pooling_ops_common.h"
#include "tensorflow/core/kernels/relu_op.h"
#include "tensorflow/core/kernels/segment_reduction_ops_impl.h"
#include "tensorflow/core/util/work_sharder.h"

namespace tensorflow {
namespace {

using Work = std::function<void(int64_t, int64_t)>;
constexpr int64_t kCost = 1'000'000;

thread::ThreadPool* PoolOf(OpKernelContext* context) {
  return context->device()->tensorflow_cpu_worker_threads()->workers;
}

void Split(OpKernelContext* context, const std::string& how, int64_t size, const Work& work) {
  thread::ThreadPool* pool = PoolOf(context);
  if (how == "parallel_for") {
    pool->ParallelFor(size, kCost, work);
  } else if (how == "eigen") {
    context->eigen_cpu_device().parallelFor(size, {0, 0, kCost}, work);
  } else if (how == "schedule") {
    absl::BlockingCounter counter(size);
    for (int64_t i = 0; i < size; ++i) {
      pool->Schedule([&, i] {
        work(i, i + 1);
        counter.DecrementCount();
      });
    }
    counter.Wait();
  } else if (how == "own_pool") {
    // With one thread, each shard ends before the next starts.
    thread::ThreadPool own(context->env(), "own", 1);
    for (int64_t i = 0; i < size; ++i) own.Schedule([&, i] { work(i, i + 1); });
  } else if (how == "threads") {
    std::thread first(work, 0, size / 2), second(work, size / 2, size);
    first.join();
    second.join();
  } else {
    Shard(pool->NumThreads(), pool, size, kCost, work);
  }
}

void Add(float* to, float value) {
  *to += value;  // add
}

std::vector<float>& Scratch() {
  static thread_local std::vector<float> scratch;
  return scratch;
}

struct Tally : ResourceBase {
  std::string DebugString() const override { return "Tally"; }
  mutex lock;
  int calls = 0;
};

int all_calls = 0;

// Gives every element the sum of the input.
class SumShardsOp : public OpKernel {
 public:
  explicit SumShardsOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("how", &how_));
    OP_REQUIRES_OK(context, context->GetAttr("racy", &racy_));
  }

  void Compute(OpKernelContext* context) override {
    const auto in = context->input(0).flat<float>();
    float sum = 0;
    mutex lock;
    if (how_ == "worker_id") {
      std::vector<float> sums(PoolOf(context)->NumThreads() + 1);
      const thread::ThreadPool::SchedulingParams blocks(
          thread::ThreadPool::SchedulingStrategy::kFixedBlockSize, std::nullopt, 1);
      PoolOf(context)->ParallelForWithWorkerId(
          in.size(), blocks, [&](int64_t i, int64_t, int id) { sums[id] += in(i); });
      for (float each : sums) sum += each;
    } else if (how_ == "memcpy") {
      std::vector<float> copy(in.size() + 1);  // copy
      Split(context, how_, in.size(), [&](int64_t first, int64_t last) {
        std::memset(&copy[first], 0, (last - first + racy_) * sizeof(float));  // fill
      });
      for (int64_t i = 0; i < in.size(); ++i) sum += in(i);
    } else {
      Split(context, how_, in.size(), [&](int64_t first, int64_t last) {
        float own = 0;
        if (how_ == "thread_local") Scratch().assign(4, 0);
        for (int64_t i = first; i < last; ++i) Add(&own, in(i));
        if (!racy_) lock.lock();
        Add(&sum, own);
        if (!racy_) lock.unlock();
      });
    }
    Tensor* out;
    OP_REQUIRES_OK(context, context->forward_input_or_allocate_output({0}, 0, {in.size()}, &out));
    out->flat<float>().setConstant(sum);
  }

 private:
  std::string how_;
  bool racy_;
};

// Counts its calls, and passes its input on.
class CountCallsOp : public OpKernel {
 public:
  explicit CountCallsOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("how", &how_));
    OP_REQUIRES_OK(context, context->GetAttr("racy", &racy_));
  }

  void Compute(OpKernelContext* context) override {
    if (how_ == "global") {
      ++all_calls;  // global
    } else if (how_ == "resource") {
      Tally* tally;
      OP_REQUIRES_OK(context, context->resource_manager()->LookupOrCreate<Tally>(
                                  "races", "tally", &tally, [](Tally** made) {
                                    *made = new Tally;
                                    return absl::OkStatus();
                                  }));
      const core::ScopedUnref unref(tally);
      const mutex_lock lock(tally->lock);
      ++tally->calls;
    } else if (how_ == "absl") {
      const absl::MutexLock lock(&absl_lock_);
      ++calls_;
    } else if (how_ == "reader") {
      const tf_shared_lock lock(lock_);
      ++calls_;  // reader
    } else if (racy_) {
      ++calls_;  // member
    } else {
      const mutex_lock lock(lock_);
      ++calls_;
    }
    context->set_output(0, context->input(0));
  }

 private:
  std::string how_;
  bool racy_;
  mutex lock_;
  absl::Mutex absl_lock_;
  int calls_ = 0;
};

// Adds one on the pool, after it has handed a value over through a notification.
class AddLaterOp : public AsyncOpKernel {
 public:
  explicit AddLaterOp(OpKernelConstruction* context) : AsyncOpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("racy", &racy_));
  }

  void ComputeAsync(OpKernelContext* context, DoneCallback done) override {
    Tensor* out;
    OP_REQUIRES_OK_ASYNC(context, context->allocate_output(0, context->input(0).shape(), &out),
                         done);
    const auto ready = std::make_shared<absl::Notification>();
    const auto step = std::make_shared<float>(0);
    const auto add = [=] {
      if (!racy_) ready->WaitForNotification();
      const float added = *step;  // taken
      out->flat<float>() = context->input(0).flat<float>() + added;
      done();
    };
    context->env()->SchedClosure(add);
    *step = 1;  // given
    ready->Notify();
  }

 private:
  bool racy_;
};

// The wheel's own code splits the batch, and waits for the shards.
class NegateEachOp : public LinearAlgebraOp<float> {
 public:
  using LinearAlgebraOp::LinearAlgebraOp;

  int64_t GetCostPerUnit(const TensorShapes&) const override { return kCost; }

  void ComputeMatrix(OpKernelContext*, const ConstMatrixMaps& in, MatrixMaps* out) override {
    for (int64_t i = 0; i < in[0].size(); ++i) out->at(0).data()[i] = -in[0].data()[i];
  }
};

#define REGISTER(name)                              \
  REGISTER_OP(#name)                                \
      .Input("x: float")                            \
      .Output("y: float")                           \
      .Attr("how: string = ''")                     \
      .Attr("racy: bool = false")                   \
      .SetShapeFn(shape_inference::UnchangedShape); \
  REGISTER_KERNEL_BUILDER(Name(#name).Device(DEVICE_CPU), name##Op)

REGISTER(SumShards);
REGISTER(CountCalls);
REGISTER(AddLater);
REGISTER(NegateEach);

// Ten of TensorFlow's own kernels, which are here so that one compilation serves all tests.
#define STOCK(name, ...) \
  REGISTER_KERNEL_BUILDER(Name(name).Device(DEVICE_CPU).TypeConstraint<float>("T"), __VA_ARGS__)

STOCK("Relu", ReluOp<CPUDevice, float>);
STOCK("ReluGrad", ReluGradOp<CPUDevice, float>);
STOCK("Elu", EluOp<CPUDevice, float>);
STOCK("EluGrad", EluGradOp<CPUDevice, float>);
STOCK("Relu6", Relu6Op<CPUDevice, float>);
STOCK("Relu6Grad", Relu6GradOp<CPUDevice, float>);
STOCK("Selu", SeluOp<CPUDevice, float>);
STOCK("SeluGrad", SeluGradOp<CPUDevice, float>);
STOCK("MaxPool", MaxPoolingOp<CPUDevice, float>);
using Sum = functor::UnsortedSegmentFunctor<CPUDevice, float, int32_t, functor::Zero<float>,
                                            functor::SumOp<float>>;
REGISTER_KERNEL_BUILDER(Name("UnsortedSegmentSum")
                            .Device(DEVICE_CPU)
                            .TypeConstraint<float>("T")
                            .TypeConstraint<int32_t>("Tindices"),
                        UnsortedSegmentReductionOp<float, int32_t, Sum>);

}  // namespace
}  // namespace tensorflow
