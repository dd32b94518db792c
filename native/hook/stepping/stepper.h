// Pauses the job after a kernel that meets the debug server's stop condition.
#ifndef TFNDBG_NATIVE_HOOK_STEPPING_STEPPER_H_
#define TFNDBG_NATIVE_HOOK_STEPPING_STEPPER_H_

#include <mutex>

#include "native/hook/stepping/spool.h"
#include "native/recorder/mapped_file.h"

namespace tfndbg {

// A stopped thread shares ownership of it, since the watch may end during the pause.
class Stepper {
 public:
  // `folder` holds the control file and the spool, and is shared with the sender.
  Stepper(const std::string& folder, Journal& journal);

  Spool& spool() { return spool_; }
  void CountStep();

  // Lock-free pre-checks. StopIfConditionMet checks again under the lock.
  bool armed() const { return condition().stops; }
  bool WantsHealth() const { return armed() && condition().measure >= Measure::kMin; }
  bool WantsKernel(const Call& call, const Node& node) const;
  // Whether the server must see the node before it can say if it wants it.
  bool IsNew(const Node& node) const;
  bool WantsTensor(const TensorRecord& record) const;
  bool WantsAnyCall() const { return condition().measure == Measure::kNone; }

  // Called after the kernel. If the condition is met, blocks until a new one is set, Ctrl-C is
  // pressed, or the sender or the watch ends.
  void StopIfConditionMet(const Call& call, const Node& node, const CallKey& key);
  // After this, the stepper touches neither the watch's nodes nor its journal.
  void Close();

 private:
  const StopCondition& condition() const { return control_.conditions[Load(control_.serial) % 2]; }
  bool SenderIsAlive() const;
  bool Describe(const Call& call, const Node& node, const CallKey& key);
  bool KeepWaiting(const Call& call, const Node& node, uint64_t serial, uint64_t& served);

  MappedFile file_;
  Control& control_;
  Spool spool_;
  std::mutex mutex_;
  bool closed_ = false;
  PauseRecord* const pause_;
  std::atomic<uint64_t> interrupted_serial_ = 0;
  // How many steps have begun under the condition with that serial.
  std::atomic<uint64_t> counted_serial_ = 0;
  std::atomic<int64_t> steps_ = 0;
};

// Called before each kernel. Blocks while another thread is stopped.
void WaitWhileStopped();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_STEPPING_STEPPER_H_
