#include "native/hook/watch/selections.h"

#include <regex>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"

namespace tfndbg {

struct Selection {
  uint32_t id;
  Detail detail;
  std::regex nodes, ops, dtypes;
};

namespace {

// As Python's re.match.
bool Starts(std::string_view text, const std::regex& pattern) {
  return std::regex_search(text.begin(), text.end(), pattern,
                           std::regex_constants::match_continuous);
}

bool Takes(const Selection& selection, const tf::OpKernel& kernel, const Node& node) {
  const auto has_dtype = [&](tf::DataType type) {
    const tf::DataType base = tf::BaseType(type);
    const std::string name = base == tf::DT_HALF     ? "float16"
                             : base == tf::DT_FLOAT  ? "float32"
                             : base == tf::DT_DOUBLE ? "float64"
                                                     : tf::DataTypeString(base);
    return Starts(name, selection.dtypes);
  };
  return Starts(kernel.name(), selection.nodes) &&
         (Starts(kernel.type_string(), selection.ops) || Starts(node.asked_op, selection.ops)) &&
         (Starts("", selection.dtypes) || absl::c_any_of(kernel.output_types(), has_dtype));
}

}  // namespace

void Selections::Choose(uint32_t thread, const Choice& choice) {
  std::lock_guard lock(mutex_);
  auto& known =
      known_[absl::StrCat(int(choice.detail), choice.nodes, "\n", choice.ops, "\n", choice.dtypes)];
  try {
    if (!known) {
      known.reset(new Selection{uint32_t(known_.size()), choice.detail, std::regex(choice.nodes),
                                std::regex(choice.ops), std::regex(choice.dtypes)});
    }
  } catch (const std::regex_error& error) {
    throw std::invalid_argument(error.what());
  }
  by_thread_[thread] = known.get();
  ++generation_;
}

Detail Selections::Of(const Call& call, Node& node, Cache& cache) {
  if (cache.asker != call.asker || cache.generation != generation_) {
    std::lock_guard lock(mutex_);
    const auto own = by_thread_.find(call.asker);
    cache = {call.asker, generation_, own == by_thread_.end() ? by_thread_[0] : own->second};
  }
  const Selection* selection = cache.selection;
  if (!selection || selection->detail == Detail::kNothing) return Detail::kNothing;
  uint32_t verdict = __atomic_load_n(&node.last_verdict, __ATOMIC_RELAXED);
  if (verdict / 2 != selection->id) {
    verdict = selection->id * 2 + Takes(*selection, *call.kernel, node);
    __atomic_store_n(&node.last_verdict, verdict, __ATOMIC_RELAXED);
  }
  return verdict % 2 ? selection->detail : Detail::kNothing;
}

}  // namespace tfndbg
