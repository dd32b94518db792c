// One op with several planted bugs, chosen by an attribute.
#include <limits>
#include <thread>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/platform/blocking_counter.h"
#include "tensorflow/core/platform/threadpool.h"

namespace tensorflow {

REGISTER_OP("Planted").Input("values: float").Attr("bug: string").Output("result: float");

float* volatile kNowhere = nullptr;

class PlantedOp : public OpKernel {
 public:
  explicit PlantedOp(OpKernelConstruction* context) : OpKernel(context) {
    OP_REQUIRES_OK(context, context->GetAttr("bug", &bug_));
    if (bug_ == "constructor") std::abort();  // constructor
  }

  void Compute(OpKernelContext* context) override {
    const Tensor& input = context->input(0);
    const float* values = input.flat<float>().data();
    const int size = input.NumElements();
    float result = 0;
    if (bug_ == "overflow") {
      result = values[size];  // overflow
    } else if (bug_ == "freed") {
      auto* scratch = new std::vector<float>(values, values + size);
      const float* first = scratch->data();
      delete scratch;   // freeing
      result = *first;  // freed
    } else if (bug_ == "signed") {
      result = std::numeric_limits<int>::max() + size;  // signed
    } else if (bug_ == "index") {
      result = input.flat<float>()(size);  // index
    } else if (bug_ == "pool") {
      BlockingCounter done(1);
      context->device()->tensorflow_cpu_worker_threads()->workers->Schedule([&] {
        result = values[size];  // pool
        done.DecrementCount();
      });
      done.Wait();
    } else if (bug_ == "null") {
      const auto map = input.matrix<float>();
      const TensorShape shape = input.shape();
      const tstring small = "é", large(300, 'x');
      const auto fine = absl::OkStatus(), refused = absl::InvalidArgumentError("too wide");
      Tensor huge(DT_HALF, {70000, 2, 1, 1, 1}), corrupt(1.0f);
      std::memset(static_cast<void*>(&corrupt), 0x7f, sizeof corrupt);
      result = map(0, 0) + *kNowhere;  // null
    } else if (bug_ == "shard" || bug_ == "thread") {
      BlockingCounter done(1);
      const auto fail = [&] { result = *kNowhere; };  // shard
      if (bug_ == "thread") std::thread(fail).join();
      context->device()->tensorflow_cpu_worker_threads()->workers->Schedule(fail);
      done.Wait();
    } else if (bug_ == "spin") {
      for (volatile bool stop = false; !stop;) result = 1;  // spin
    } else if (bug_ == "abort") {
      std::abort();  // abort
    }
    context->set_output(0, Tensor(result));
  }

 private:
  std::string bug_;
};

REGISTER_KERNEL_BUILDER(Name("Planted").Device(DEVICE_CPU), PlantedOp);

}  // namespace tensorflow
