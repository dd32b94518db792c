// A redirected file's REGISTER_OP registers nothing. Its shape function is matched with the stock
// one by the op's name, since most are lambdas, whose symbols hold only a number.
#include <atomic>
#include <deque>
#include <string>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_def_util.h"

namespace tfndbg {
namespace {

namespace tf = ::tensorflow;

struct OfferedOp {
  tf::OpRegistrationData data;
  bool is_valid;
  std::atomic<uint64_t>* calls;
};

std::deque<OfferedOp>& OfferedOps() {
  static auto* ops = new std::deque<OfferedOp>;
  return *ops;
}

}  // namespace

// Called in place of OpDefBuilderWrapper::operator(). `calls` is the file's counter.
extern "C" void tfndbg_offer_op(const tf::register_op::OpDefBuilderWrapper* wrapper,
                                std::atomic<uint64_t>* calls) {
  OfferedOp& op = OfferedOps().emplace_back();
  op.is_valid = wrapper->builder().Finalize(&op.data).ok();
  op.calls = calls;
}

// Returns the names of the ops that are new or have another definition, which it leaves alone.
extern "C" const char* tfndbg_redirect_shape_functions() {
  static auto* refused = new std::string;
  refused->clear();
  for (const OfferedOp& op : OfferedOps()) {
    const tf::OpRegistrationData* stock = nullptr;
    if (!op.is_valid || !tf::OpRegistry::Global()->LookUp(op.data.op_def.name(), &stock).ok() ||
        !tf::OpDefEqual(stock->op_def, op.data.op_def)) {
      *refused += op.data.op_def.name() + " ";
    } else if (op.data.shape_inference_fn) {
      const_cast<tf::OpRegistrationData*>(stock)->shape_inference_fn = [&op](auto* context) {
        ++*op.calls;
        return op.data.shape_inference_fn(context);
      };
    }
  }
  return refused->c_str();
}

}  // namespace tfndbg
