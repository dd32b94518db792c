#include "native/hook/crash/saved_calls.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "native/hook/watch/tensors.h"

namespace tfndbg {
namespace {

constexpr int kMostSavedBirths = 16;
constexpr int kMostSavedFailures = 8;
constexpr int kMostKeptCalls = 64;
constexpr int kMostSavedInputs = 256;
constexpr size_t kFileBytes = 4096;  // the most disk space that a file needs beyond its contents

// Writes the few fields of a protocol buffer that a TensorProto needs. It removes the file if any
// write fails.
class ProtoFile {
 public:
  explicit ProtoFile(const char* path)
      : path_(path), descriptor_(open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)) {}
  ~ProtoFile() {
    close(descriptor_);
    if (!ok_) unlink(path_);
  }

  static size_t VarintSize(uint64_t value) { return value < 128 ? 1 : 1 + VarintSize(value >> 7); }

  void Raw(const void* data, size_t size) {
    for (auto* bytes = static_cast<const char*>(data); ok_ && size > 0;) {
      const ssize_t written = write(descriptor_, bytes, size);
      ok_ = written > 0;
      bytes += written;
      size -= written;
    }
  }
  void Number(int field, uint64_t value) { Tagged(field << 3, value); }
  void Start(int field, size_t size) { Tagged(field << 3 | 2, size); }
  void Bytes(int field, const void* data, size_t size) {
    Start(field, size);
    Raw(data, size);
  }

 private:
  void Tagged(int tag, uint64_t value) {
    uint8_t bytes[11] = {static_cast<uint8_t>(tag)};
    size_t size = 1;
    for (; value >= 128; value >>= 7) bytes[size++] = value | 128;
    bytes[size++] = value;
    Raw(bytes, size);
  }

  const char* path_;
  const int descriptor_;
  bool ok_ = true;
};

void WriteTensor(const char* path, const KernelTensor& tensor) {
  const tf::TensorShape& shape = tensor.shape();
  using Proto = tf::TensorProto;
  ProtoFile file(path);
  file.Number(Proto::kDtypeFieldNumber, tensor.dtype());
  const auto dim_bytes = [&](int i) { return 1 + ProtoFile::VarintSize(shape.dim_size(i)); };
  size_t shape_bytes = 0;
  for (int i = 0; i < shape.dims(); ++i) shape_bytes += 2 + dim_bytes(i);
  file.Start(Proto::kTensorShapeFieldNumber, shape_bytes);
  for (int i = 0; i < shape.dims(); ++i) {
    file.Start(tf::TensorShapeProto::kDimFieldNumber, dim_bytes(i));
    file.Number(tf::TensorShapeProto::Dim::kSizeFieldNumber, shape.dim_size(i));
  }
  if (tensor.dtype() != tf::DT_STRING) {
    if (shape.num_elements()) {
      file.Bytes(Proto::kTensorContentFieldNumber, tensor.bytes().data(), tensor.bytes().size());
    }
    return;
  }
  for (int64_t i = 0; i < shape.num_elements(); ++i) {
    const auto& text = tensor.values<tf::tstring>()[i];
    file.Bytes(Proto::kStringValFieldNumber, text.data(), text.size());
  }
}

}  // namespace

void SavedCalls::SaveBirth(const Call& call, const Node& node, const CallKey& key) {
  if (births_++ < kMostSavedBirths)
    Save(call, node, key, journal_.spare_bytes() / 2, *std::make_unique<Scratch>());
}

void SavedCalls::SaveKept(const Call& call, const Node& node, const CallKey& key) {
  if (kept_++ < kMostKeptCalls)
    Save(call, node, key, journal_.spare_bytes() / 2, *std::make_unique<Scratch>());
}

void SavedCalls::SaveFailure(const Call& call, const Node& node, const CallKey& key) {
  // A smaller share, since the program may well catch the error.
  if (failures_++ < kMostSavedFailures)
    Save(call, node, key, journal_.spare_bytes() / 8, *std::make_unique<Scratch>());
}

void SavedCalls::SaveCrash(const Call& call, const Node& node, const CallKey& key) {
  Save(call, node, key, journal_.spare_bytes(), crash_scratch_);
}

// Skips an input that is a resource, was overwritten, or does not fit.
void SavedCalls::Save(const Call& call, const Node& node, const CallKey& key, size_t room,
                      Scratch& scratch) {
  auto& [path, definition] = scratch;
  const size_t definition_bytes = call.kernel->def().ByteSizeLong();
  if (definition_bytes > sizeof definition || room < sizeof definition + kFileBytes) {
    return;
  }
  size_t used = definition_bytes + 2 * kFileBytes;
  const int length = snprintf(path, sizeof path, "%s/call-%lu", folder_.c_str(), key.call);
  if (length + 32 > PATH_MAX || mkdir(path, 0777) != 0) return;

  if (!call.kernel->def().SerializeToArray(definition, definition_bytes)) return;
  snprintf(path + length, 32, "/node.pb");
  ProtoFile(path).Raw(definition, definition_bytes);

  for (int slot = 0; slot < std::min(SlotCount(call, node, Role::kInput), kMostSavedInputs);
       ++slot) {
    if (call.kernel->input_type(slot) == tf::DT_RESOURCE) continue;
    const KernelTensor input(call, node, Role::kInput, slot);
    if (!input.has_contents()) continue;
    const size_t bytes = input.TotalBytes() + kFileBytes;
    if (used + bytes > room) continue;
    used += bytes;
    snprintf(path + length, 32, "/input-%d.pb", slot);
    WriteTensor(path, input);
  }
  journal_.Spend(used);
}

}  // namespace tfndbg
