#include "native/hook/watch/files_read.h"

#include "absl/algorithm/container.h"
#include "absl/hash/hash.h"
#include "native/hook/intercept/stages.h"
#include "native/hook/watch/tensors.h"

namespace tfndbg {
namespace {

constexpr size_t kMostFiles = 1024;

// An address alone may be reused for other contents.
uint64_t Identity(const tf::tstring& contents) {
  const void* address = contents.data();
  return absl::HashOf(address, contents.size(), std::string_view(contents).substr(0, 64));
}

uint64_t Identity(const void* dataset, std::string_view op) { return absl::HashOf(dataset, op); }

}  // namespace

void FilesRead::Note(const Call& call, const Node& node, const CallKey& key) {
  const tf::tstring* name = InputString(call, 0);
  const KernelTensor output(call, node, Role::kOutput, 0);
  if (!name || !node.on_cpu || !output.exists()) return;
  const uint64_t identity = output.Holds(tf::DT_STRING)
                                ? Identity(*output.values<tf::tstring>())
                                : Identity(DatasetIn(output.tensor()), call.kernel->type_string());
  std::lock_guard lock(mutex_);
  files_.push_front({*name, key, call.origin.scope, identity});
  if (files_.size() > kMostFiles) files_.pop_back();
}

const FilesRead::File* FilesRead::Find(uint64_t identity) const {
  const auto found = absl::c_find_if(files_, [&](auto& file) { return file.identity == identity; });
  return found == files_.end() ? nullptr : &*found;
}

std::string FilesRead::OfKernel(const Call& call) {
  std::lock_guard lock(mutex_);
  for (int slot = 0; slot < call.kernel->num_inputs() && !files_.empty(); ++slot) {
    const tf::tstring* contents = InputString(call, slot);
    if (const File* file = contents ? Find(Identity(*contents)) : nullptr) return file->name;
  }
  // What Python has called may read a file for any purpose.
  if (call.request.site) return "";
  std::string only;
  for (const File& file : files_) {
    if (file.scope != call.origin.scope) continue;
    if (!only.empty() && file.name != only) return "";
    only = file.name;
  }
  return only;
}

std::optional<FilesRead::File> FilesRead::OfStage(const FailedStage& stage) {
  std::lock_guard lock(mutex_);
  const File* file = Find(Identity(stage.dataset, stage.op));
  return file ? std::optional(*file) : std::nullopt;
}

}  // namespace tfndbg
