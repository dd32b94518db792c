// Sees the errors of tf.data's stages, most of which run no kernel.
#include "native/hook/intercept/stages.h"

#include <dlfcn.h>

#include "native/hook/intercept/patches.h"
#include "tensorflow/core/framework/dataset.h"

namespace tfndbg {
namespace {

using Iterator = tf::data::DatasetBaseIterator;
using GetNextFunction = absl::Status (*)(Iterator*, tf::data::IteratorContext*,
                                         std::vector<tf::Tensor>*, bool*);

// It is final, so the vtable of every stage's iterator has this one function.
constexpr char kGetNext[] =
    "_ZN10tensorflow4data19DatasetBaseIterator7GetNextEPNS0_15IteratorContextEPSt6vectorINS_"
    "6TensorESaIS5_EEPb";
GetNextFunction stock_get_next;

absl::Status GetNext(Iterator* iterator, tf::data::IteratorContext* context,
                     std::vector<tf::Tensor>* element, bool* ended) {
  absl::Status status = stock_get_next(iterator, context, element, ended);
  if (!status.ok() && AnyWatch()) {
    const tf::data::DatasetBase* dataset = iterator->params_.dataset;
    // Elements are counted only for autotuning.
    const int64_t given = context->model() && iterator->node_ ? iterator->num_elements() : -1;
    RecordFailedStage({dataset, dataset->type_string(), iterator->params_.prefix, given, status});
  }
  return status;
}

}  // namespace

const void* DatasetIn(const tf::Tensor& tensor) {
  tf::data::DatasetBase* dataset = nullptr;
  return tf::data::GetDatasetFromVariantTensor(tensor, &dataset).ok() ? dataset : nullptr;
}

void PatchStages(Patches& patches) {
  void* stock = dlsym(RTLD_DEFAULT, kGetNext);
  stock_get_next = reinterpret_cast<GetNextFunction>(stock);
  if (stock) patches.AddEverywhere(stock, reinterpret_cast<void*>(GetNext));
}

}  // namespace tfndbg
