#include "native/hook/intercept/call_sites.h"

#include <pthread.h>

#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"

namespace tfndbg {
namespace {

// TensorFlow captures this many of the innermost frames, and keeps one object for each capture.
constexpr int kCapturedFrames = 30;
constexpr size_t kMostCachedStacks = 1 << 16;

struct KnownSites {
  std::mutex mutex;
  std::map<std::tuple<const Line*, std::string, std::string, std::string>, CallSite> sites;
};

KnownSites* known_sites = new KnownSites;
[[maybe_unused]] const int sites_fork_handler =
    pthread_atfork(nullptr, nullptr, [] { known_sites = new KnownSites; });

const CallSite* InternCallSite(const Line* line, const std::string& device,
                               const std::string& gradient_of, const std::string& graph) {
  const CallSite* without_line = line ? InternCallSite(nullptr, device, "", graph) : nullptr;
  std::lock_guard lock(known_sites->mutex);
  const auto [entry, added] = known_sites->sites.try_emplace(
      {line, device, gradient_of, graph}, CallSite{line, device, gradient_of, graph, without_line});
  if (added && !line) entry->second.without_line = &entry->second;
  return &entry->second;
}

// The gradient function that a thread is in. `line` is null if the forward op was not seen.
struct Gradient {
  const Line* line;
  std::string of;
};

struct ThreadSites {
  std::vector<Gradient> gradients;
  absl::flat_hash_map<const void*, const Line*> lines;
  absl::flat_hash_map<const Line*, const CallSite*> last_sites;
};

thread_local ThreadSites thread_sites;

// The latest eager ops, by their operands. A tape keeps alive the ones that a gradient needs, so
// their addresses are not reused until then. `check` also tells a torn entry from a whole one.
struct Forward {
  std::atomic<uint64_t> check;
  std::atomic<const CallSite*> site;
};

constexpr size_t kForwards = 1 << 16;
Forward forwards[kForwards];

// From the most telling to the least; zero where the operands lack one.
std::array<uint64_t, 3> ForwardKeys(std::string_view op, const Operands& operands) {
  const uint64_t name = absl::HashOf(op);
  const auto [first, second] = operands.inputs;
  return {operands.output ? absl::HashOf(name, 0, operands.output) : 0,
          first && second ? absl::HashOf(name, first, second) : 0,
          first ? absl::HashOf(name, 1, first) : 0};
}

const CallSite* FindForward(std::string_view op, const Operands& operands) {
  for (const uint64_t key : ForwardKeys(op, operands)) {
    if (!key) continue;
    const Forward& forward = forwards[key % kForwards];
    const CallSite* site = forward.site.load(std::memory_order_acquire);
    const bool same = forward.check == (key ^ reinterpret_cast<uintptr_t>(site));
    return same ? site : nullptr;
  }
  return nullptr;
}

// Returns false if Python raised.
bool FindLine(const std::shared_ptr<const void>& stack, const Line*& line) {
  auto& lines = thread_sites.lines;
  if (const auto cached = lines.find(stack.get()); cached != lines.end()) {
    line = cached->second;
    return true;
  }
  const FoundLine found = AskForLine();
  if (stack && !found.raised && found.depth < kCapturedFrames && lines.size() < kMostCachedStacks) {
    // Never released: the address must stay this stack's, and freeing one takes the GIL.
    lines[(new std::shared_ptr<const void>(stack))->get()] = found.line;
  }
  line = found.line;
  return !found.raised;
}

}  // namespace

const CallSite* CallSiteOfOperation(const std::shared_ptr<const void>& stack,
                                    const std::string& device) {
  static const Gradient& no_gradient = *new Gradient{};
  const auto& gradients = thread_sites.gradients;
  const Gradient gradient = gradients.empty() ? no_gradient : gradients.back();
  const Line* line = gradient.line;
  if (!line && !FindLine(stack, line)) return nullptr;
  const CallSite*& site = thread_sites.last_sites[line];
  if (!site || site->device != device || site->gradient_of != gradient.of) {
    site = InternCallSite(line, device, gradient.of, "");
  }
  return site;
}

const CallSite* CallSiteOfLine(const Line* line, const std::string& graph) {
  return InternCallSite(line, "", "", graph);
}

void AddCallSite(Fields& fields, const CallSite* site) {
  if (!site) return;
  if (const Line* line = site->line) {
    fields.Add("python_file", line->file)
        .Add("python_line", std::to_string(line->number))
        .Add("python_function", line->function)
        .Add("python_text", line->text);
  }
  if (!site->device.empty()) fields.Add("requested", site->device);
  if (!site->gradient_of.empty()) fields.Add("gradient_of", site->gradient_of);
}

void RememberForGradient(std::string_view op, const Operands& operands, const CallSite* site) {
  for (const uint64_t key : ForwardKeys(op, operands)) {
    if (!key) continue;
    Forward& forward = forwards[key % kForwards];
    forward.check.store(key ^ reinterpret_cast<uintptr_t>(site), std::memory_order_relaxed);
    forward.site.store(site, std::memory_order_release);
  }
}

void EnterGradient(const std::string& op, const Operands& operands) {
  const CallSite* forward = FindForward(op, operands);
  // A gradient of a gradient goes back to the op that the user wrote.
  const bool of_gradient = forward && !forward->gradient_of.empty();
  thread_sites.gradients.push_back(
      {forward ? forward->line : nullptr, of_gradient ? forward->gradient_of : op});
}

void LeaveGradient() { thread_sites.gradients.pop_back(); }

}  // namespace tfndbg
