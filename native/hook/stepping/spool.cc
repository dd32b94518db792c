#include "native/hook/stepping/spool.h"

#include <cstdio>

#include "absl/strings/str_cat.h"
#include "native/abi/element.h"

namespace tfndbg {
namespace {

// A tensor that is alone in the queue may exceed this.
constexpr uint64_t kQueueBytes = 256 << 20;
// In the order of Element. NumPy has no bfloat16.
constexpr const char* kDescriptions[] = {"<f2", "|V2", "<f4", "<f8", "<c8", "<c16", "|i1", "<i2",
                                         "<i4", "<i8", "|u1", "<u2", "<u4", "<u8",  "|b1"};

std::string NpyHeader(const KernelTensor& tensor) {
  std::string text = absl::StrCat("{'descr': '", kDescriptions[int(*ElementOf(tensor.dtype()))],
                                  "', 'fortran_order': False, 'shape': (");
  for (const auto& dim : tensor.shape()) absl::StrAppend(&text, dim.size, ",");
  text += ")}";
  constexpr size_t kPreamble = 10, kAlignment = 64;
  text.append(kAlignment - 1 - (kPreamble + text.size()) % kAlignment, ' ').push_back('\n');
  return std::string("\x93NUMPY\x01\x00", 8) + char(text.size()) + char(text.size() >> 8) + text;
}

bool WriteFile(const std::string& path, std::string_view header, std::string_view contents) {
  FILE* file = fopen(path.c_str(), "we");
  if (!file) return false;
  const bool written = fwrite(header.data(), 1, header.size(), file) == header.size() &&
                       fwrite(contents.data(), 1, contents.size(), file) == contents.size();
  return fclose(file) == 0 && written;
}

}  // namespace

void Spool::Add(const KernelTensor& tensor, const TensorRecord& record, bool waits) {
  if (tensor.unread() != kRead) return;
  const std::string header = NpyHeader(tensor);
  const std::string_view contents = tensor.bytes();
  const uint64_t bytes = std::max(header.size() + contents.size(), kLeastSpooledBytes);
  const int64_t queued = Load(control_.spooled_bytes) - Load(control_.released_bytes);
  if (waits || queued <= 0 || queued + bytes <= kQueueBytes) {
    const std::string path = absl::StrCat(folder_, "/", ++count_, "-", record.key.call, "-",
                                          int(record.role), "-", record.slot);
    if (WriteFile(path, header, contents) && rename(path.c_str(), (path + ".npy").c_str()) == 0) {
      __atomic_fetch_add(&control_.spooled_bytes, bytes, __ATOMIC_RELEASE);
      return;
    }
    remove(path.c_str());
  }
  __atomic_fetch_add(&control_.dropped_values, 1, __ATOMIC_RELAXED);
}

}  // namespace tfndbg
