#include "native/hook/stepping/stepper.h"

#include <pthread.h>

#include <cmath>
#include <csignal>
#include <cstring>
#include <thread>

namespace tfndbg {
namespace {

constexpr int64_t kSilenceNanoseconds = 5'000'000'000;

// One thread at a time is stopped. Others that meet the condition wait for their turn.
std::atomic<bool> stopped = false;
[[maybe_unused]] const int stop_fork_handler =
    pthread_atfork(nullptr, nullptr, [] { stopped = false; });

void Doze() { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

// Python handles Ctrl-C only after the op returns, so SIGINT itself must release a stopped thread.
class Interruption {
 public:
  Interruption() {
    came_ = false;
    sigaction(SIGINT, nullptr, &theirs_);
    if (theirs_.sa_handler == SIG_DFL || theirs_.sa_handler == SIG_IGN) return;
    struct sigaction ours = theirs_;
    ours.sa_flags |= SA_SIGINFO;
    ours.sa_sigaction = Handle;
    sigaction(SIGINT, &ours, nullptr);
  }
  ~Interruption() {
    struct sigaction now;
    sigaction(SIGINT, nullptr, &now);
    if (now.sa_sigaction == Handle) sigaction(SIGINT, &theirs_, nullptr);
  }
  bool came() const { return came_; }

 private:
  static void Handle(int signal, siginfo_t* info, void* context) {
    theirs_.sa_flags& SA_SIGINFO ? theirs_.sa_sigaction(signal, info, context)
                                 : theirs_.sa_handler(signal);
    came_ = true;
  }

  static inline struct sigaction theirs_;
  static inline std::atomic<bool> came_;
};

double Measured(Measure measure, const Health& health) {
  if (measure == Measure::kMin) return health.min;
  if (measure == Measure::kMax) return health.max;
  return measure == Measure::kMean ? health.mean : std::sqrt(health.variance);
}

// Arguments, results and eager constants are not ops that the user wrote, so a step skips them.
bool IsPlumbing(const Node& node) {
  const Kind kind = node.traits.kind;
  return kind == Kind::kArgument || kind == Kind::kResult || kind == Kind::kConstant;
}

}  // namespace

void WaitWhileStopped() {
  while (stopped.load(std::memory_order_relaxed)) Doze();
}

Stepper::Stepper(const std::string& folder, Journal& journal)
    : file_(folder + "/control", sizeof(Control), sizeof(Control)),
      control_(*reinterpret_cast<Control*>(file_.data())),
      spool_(folder, control_),
      pause_(journal.Append(RecordType::kPause, PauseRecord{})) {}

void Stepper::CountStep() {
  const uint64_t serial = Load(control_.serial);
  if (counted_serial_ != serial) steps_ = 0;
  counted_serial_ = serial;
  ++steps_;
}

bool Stepper::IsNew(const Node& node) const {
  const uint32_t from = node.eager ? condition().new_eager_from : condition().new_graphs_from;
  return from && node.first_of_graph >= from && node.listed && !(node.eager && IsPlumbing(node));
}

bool Stepper::WantsKernel(const Call& call, const Node& node) const {
  const StopCondition& wanted = condition();
  if (!wanted.stops || interrupted_serial_ == Load(control_.serial)) return false;
  if (wanted.steps && (counted_serial_ != Load(control_.serial) || steps_ < wanted.steps)) {
    return false;
  }
  if (IsNew(node)) return true;
  if (!wanted.patterns[0]) return wanted.measure != Measure::kNone || !IsPlumbing(node);
  for (const uint32_t* id = wanted.nodes; *id; ++id) {
    if (*id == node.id) return true;
  }
  for (const char* pattern = wanted.patterns; *pattern; pattern += std::strlen(pattern) + 1) {
    if (node.Matches(*call.kernel, pattern) || MatchesMerged(*call.kernel, pattern)) return true;
  }
  return false;
}

bool Stepper::WantsTensor(const TensorRecord& record) const {
  const StopCondition& wanted = condition();
  const Health& health = record.health;
  if (record.unread != kRead || wanted.measure == Measure::kNone) return false;
  if (wanted.measure == Measure::kNan) return HasNan(health);
  if (wanted.measure == Measure::kInf) return health.neg_inf + health.pos_inf > 0;
  if (wanted.measure == Measure::kNonFinite) return IsBad(health);
  const double value = Measured(wanted.measure, health);
  const bool has_finite = health.negative + health.zero + health.positive > 0;
  return has_finite && (wanted.above ? value > wanted.bound : value < wanted.bound);
}

bool Stepper::SenderIsAlive() const {
  return MonotonicNanoseconds() - int64_t(Load(control_.heartbeat_ns)) < kSilenceNanoseconds;
}

// Writes the call and its tensors to the control file. Returns whether it meets the condition.
bool Stepper::Describe(const Call& call, const Node& node, const CallKey& key) {
  bool met = WantsAnyCall() || IsNew(node);
  control_.call = {0, key};
  control_.tensor_count = 0;
  for (const Role role : {Role::kOutput, Role::kVariable, Role::kInput}) {
    for (int slot = 0; slot < SlotCount(call, node, role); ++slot) {
      const KernelTensor tensor(call, node, role, slot);
      if (!tensor.exists()) continue;
      const TensorRecord record = tensor.Describe(key);
      met |= role != Role::kInput && WantsTensor(record);
      if (control_.tensor_count < kStopTensors) control_.tensors[control_.tensor_count++] = record;
    }
  }
  return met;
}

bool Stepper::KeepWaiting(const Call& call, const Node& node, uint64_t serial, uint64_t& served) {
  std::lock_guard lock(mutex_);
  if (closed_) return false;
  const uint64_t wanted = Load(control_.wanted) & ~served;
  if (Load(control_.serial) != serial || !SenderIsAlive()) return false;
  for (uint64_t index = 0; index < control_.tensor_count; ++index) {
    if (!(wanted >> index & 1)) continue;
    const TensorRecord& record = control_.tensors[index];
    spool_.Add(KernelTensor(call, node, record.role, record.slot), record, true);
  }
  served |= wanted;
  return true;
}

void Stepper::StopIfConditionMet(const Call& call, const Node& node, const CallKey& key) {
  while (stopped.exchange(true)) Doze();
  std::unique_lock lock(mutex_);
  const uint64_t serial = Load(control_.serial);
  if (!closed_ && SenderIsAlive() && WantsKernel(call, node) && Describe(call, node, key)) {
    const Interruption interruption;
    if (pause_) pause_->key = key;
    __atomic_store_n(&control_.stopped_serial, serial, __ATOMIC_RELEASE);
    lock.unlock();
    for (uint64_t served = 0; !interruption.came() && KeepWaiting(call, node, serial, served);)
      Doze();
    if (interruption.came()) interrupted_serial_ = serial;
    lock.lock();
    __atomic_store_n(&control_.stopped_serial, 0, __ATOMIC_RELEASE);
    if (pause_ && !closed_) {
      pause_->key.time_ns = MonotonicNanoseconds();
      __atomic_store_n(&pause_->key.call, 0, __ATOMIC_RELEASE);
    }
  }
  stopped = false;
}

void Stepper::Close() {
  std::lock_guard lock(mutex_);
  closed_ = true;
  if (pause_) pause_->key.call = 0;
}

}  // namespace tfndbg
