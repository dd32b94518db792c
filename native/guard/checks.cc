#include "native/guard/checks.h"

#include <pthread.h>
#include <ucontext.h>

#include <cstdio>

#include "absl/algorithm/container.h"
#include "native/abi/element.h"

namespace tfndbg::guard {
namespace {

namespace tf = ::tensorflow;

// As ASAN and MSAN name them.
constexpr char kOverflow[] = "heap-buffer-overflow";
constexpr char kUseAfterFree[] = "heap-use-after-free";
constexpr char kDoubleFree[] = "double-free";
constexpr char kUninitialized[] = "use-of-uninitialized-value";

std::atomic<Heap*> tensor_heap = nullptr;

// Null for a ref too, which may not be read without its lock.
const tf::Tensor* Plain(const tf::TensorValue& value) {
  return value.is_ref() ? nullptr : value.tensor;
}

// A slice has the buffer of the whole tensor as its root.
const void* StartOfBuffer(const tf::Tensor& tensor) {
  return tensor.buf_ ? tensor.buf_->root_buffer()->data() : nullptr;
}

Unwritten UnwrittenIn(const tf::Tensor* tensor) {
  const auto element = tensor && tensor->data() ? ElementOf(tensor->dtype()) : std::nullopt;
  return element ? FindUnwritten(*element, tensor->data(), tensor->NumElements()) : Unwritten{};
}

std::optional<Violation> CheckWritten(const tf::OpKernelContext& context, const tf::Tensor& output,
                                      const Block& block) {
  const Unwritten unwritten = UnwrittenIn(&output);
  // The program's own data can look like the pattern, and a kernel may copy it. For 16-bit floats,
  // raw bytes do so by chance.
  const bool is_short = output.dtype() == tf::DT_HALF || output.dtype() == tf::DT_BFLOAT16;
  const auto may_be_source = [&](const tf::TensorValue& value) {
    const tf::Tensor* input = Plain(value);
    return UnwrittenIn(input).count > 0 || (is_short && input && input->dtype() == tf::DT_STRING);
  };
  if (!unwritten.count || absl::c_any_of(context.params_->inputs, may_be_source)) {
    return std::nullopt;
  }
  return Violation{kUninitialized, "", block, 0, unwritten};
}

}  // namespace

void Violation::FindTensor(const tf::OpKernelContext& context) {
  if (late) return;
  const auto search = [&](const char* name, const auto& values) {
    for (size_t i = 0; i < values.size() && !tensor; ++i) {
      const tf::Tensor* each = Plain(values[i]);
      if (each && StartOfBuffer(*each) == block.start) role = name, slot = i, tensor = each;
    }
  };
  search("output", context.outputs_);
  search("input", context.params_->inputs);
}

const char* Violation::Json(uint64_t call) const {
  static char text[8192];
  char* end = text;
  const auto add = [&](const char* format, auto... values) {
    end += snprintf(end, text + sizeof text - end, format, values...);
  };
  add(R"({"error": "%s", "access": "%s", "bytes": %zu, "offset": %ld, "late": %d, )", error, access,
      block.size, offset, late);
  add(R"("first": %ld, "count": %ld, "own": %d, "role": "%s", "slot": %d, "dtype": %d, )",
      unwritten.first, unwritten.count, call && block.owner.call == call, role, slot,
      tensor ? tensor->dtype() : 0);
  add("%s", R"("shape": [)");
  for (int i = 0; tensor && i < tensor->dims(); ++i) add(i ? ",%ld" : "%ld", tensor->dim_size(i));
  add("%s", R"(], "made_by": ")");
  for (const unsigned char letter : std::string_view(block.owner.node)) {
    add(letter < ' ' || letter > '~' || letter == '"' || letter == '\\' ? "\\u%04x" : "%c", letter);
  }
  add("%s", "\"}");
  return text;
}

Heap& TensorHeap() {
  static Heap* const heap = [] {
    tensor_heap = new Heap(Heap::AffordableBlocks());
    const auto unlock = [] { tensor_heap.load()->mutex().unlock(); };
    pthread_atfork([] { tensor_heap.load()->mutex().lock(); }, unlock, unlock);
    return tensor_heap.load();
  }();
  return *heap;
}

Block* BlockOf(const tf::Tensor& tensor) {
  const void* start = StartOfBuffer(tensor);
  return start ? TensorHeap().Find(start) : nullptr;
}

std::optional<Violation> CheckPadding(const Block& block) {
  const char* byte = FirstChanged(block.end(), block.pages_end());
  if (byte == block.pages_end() && (byte = FirstChanged(block.pages, block.start)) == block.start) {
    return std::nullopt;
  }
  return Violation{kOverflow, "write", block, byte - block.start};
}

std::optional<Violation> CheckAndFree(Block& block, uint64_t call) {
  if (block.freed) return Violation{kDoubleFree, "", block};
  std::optional<Violation> found = CheckPadding(block);
  if (found) {
    found->late = !call || block.owner.call != call;
  } else {
    TensorHeap().Free(block);
  }
  return found;
}

std::optional<Violation> CheckInputs(const tf::OpKernelContext& context) {
  for (const tf::TensorValue& input : context.params_->inputs) {
    const Block* block = Plain(input) ? BlockOf(*input.tensor) : nullptr;
    auto found = block && !block->freed ? CheckPadding(*block) : std::nullopt;
    if (!found) continue;
    found->late = true;
    return found;
  }
  return std::nullopt;
}

std::optional<Violation> CheckCall(const tf::OpKernelContext& context, uint64_t call,
                                   int first_unwritten_output) {
  const auto check = [&](const tf::Tensor* tensor, int output) -> std::optional<Violation> {
    Block* block = tensor ? BlockOf(*tensor) : nullptr;
    if (!block) return std::nullopt;
    if (block->freed) return Violation{kUseAfterFree, "", *block};
    if (auto found = CheckPadding(*block)) {
      // Such as the value of a variable, which the kernel only hands on.
      found->late = output >= 0 && block->owner.call != call;
      return found;
    }
    if (output < 0 || block->owner.call != call || !context.status().ok()) return std::nullopt;
    if (output < first_unwritten_output) return CheckWritten(context, *tensor, *block);
    if (tf::DataTypeCanUseMemcpy(tensor->dtype())) ErasePattern(block->start, block->size);
    return std::nullopt;
  };
  for (const tf::TensorValue& input : context.params_->inputs) {
    if (auto found = check(Plain(input), -1)) return found;
  }
  for (int slot = 0; slot < context.num_outputs(); ++slot) {
    // No other kernel has a ref yet whose buffer this call has made.
    const tf::TensorValue& output = context.outputs_[slot];
    const bool is_exempt = slot >= first_unwritten_output;
    if (auto found = check(is_exempt ? output.tensor : Plain(output), slot)) return found;
  }
  return std::nullopt;
}

std::optional<Violation> CheckFault(const siginfo_t& info, const void* signal_context) {
  const Heap* heap = tensor_heap;
  if (!heap || !signal_context || info.si_signo != SIGSEGV || info.si_code != SEGV_ACCERR) {
    return std::nullopt;
  }
  const Block* block = heap->Around(info.si_addr);
  if (!block) return std::nullopt;
  constexpr greg_t kWriteBit = 2;  // of the page fault's error code
  const auto& registers = static_cast<const ucontext_t*>(signal_context)->uc_mcontext.gregs;
  const char* access = registers[REG_ERR] & kWriteBit ? "write" : "read";
  const auto* byte = static_cast<const char*>(info.si_addr);
  if (block->freed) return Violation{kUseAfterFree, access, *block, byte - block->start};
  // A loop that ran off the end has crossed the padding, and began there.
  std::optional<Violation> earlier = CheckPadding(*block);
  return earlier ? earlier : Violation{kOverflow, access, *block, byte - block->start};
}

}  // namespace tfndbg::guard
