// All of this runs in a signal handler, and may not allocate.
#include "native/hook/crash/dying_watch.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdio>

#include "absl/algorithm/container.h"
#include "native/hook/crash/containment.h"
#include "native/hook/crash/crash_fields.h"
#include "native/hook/crash/native_stack.h"
#include "native/hook/watch/active_watches.h"
#include "native/hook/watch/call_keys.h"

namespace tfndbg {
namespace {

constexpr int kInterruptedInputs = 16;
constexpr int kSecondsToRecord = 5, kSecondsToSaveInputs = 20;
constexpr int kCreate = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;

// Static, since a signal stack can be small. The crash lock guards it.
char crash_buffer[PATH_MAX];

const char* PathIn(const std::string& folder, const char* name) {
  snprintf(crash_buffer, sizeof crash_buffer, "%s/%s", folder.c_str(), name);
  return crash_buffer;
}

// The reader needs the memory map to name the addresses of the native stack.
void SaveMemoryMap(const std::string& folder) {
  const int to = open(PathIn(folder, "maps.txt"), kCreate, 0666);
  const int from = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
  for (ssize_t size; (size = read(from, crash_buffer, sizeof crash_buffer)) > 0;) {
    if (write(to, crash_buffer, size) != size) break;
  }
  close(from);
  close(to);
}

// The file exists only for a Python thread. An earlier signal may have left one.
void SavePythonStack(const std::string& folder) {
  const char* path = PathIn(folder, "python-stack.txt");
  if (!IsPythonThread()) return void(unlink(path));
  const int file = open(path, kCreate, 0666);
  WritePythonStack(file);
  close(file);
}

const Origin& DyingOrigin() {
  static constexpr Origin kNone = {};
  const ThreadState* state = ExistingThreadState();
  return state ? *state->origin : kNone;
}

void InterruptCall(Watch& watch, int slot, CallKey key) {
  const Origin& origin = DyingOrigin();
  const Call* call = RunningCallOf(origin);
  if (call) key.iteration = IterationOf(*call);
  watch.Interrupt(call, origin.views[slot], key);
}

CallKey DyingKey() { return KeyOf(DyingOrigin(), syscall(SYS_gettid), MonotonicNanoseconds()); }

}  // namespace

CallKey RecordCrash(const siginfo_t& info, const void* context) {
  const int number = info.si_signo;
  static CrashRecord record;
  record = {0, DyingKey(), sizeof(CrashRecord), number, info.si_code};
  if (IsFault(info)) record.address = reinterpret_cast<uintptr_t>(info.si_addr);
  CaptureStack(number, context, record.stack);
  RunContained(number, kSecondsToRecord, [&] { DescribeThread(info, context); });
  ForEachWatchLocked([&](int slot, Watch& watch) {
    const auto store = [&] { watch.Crash(DyingOrigin().views[slot], record, CrashFields()); };
    // That fails if the signal interrupted a write to the journal, which then stays locked.
    if (!RunContained(number, kSecondsToRecord, store)) return;
    RunContained(number, kSecondsToRecord, [&] { SaveMemoryMap(watch.options().folder); });
    RunContained(number, kSecondsToRecord, [&] { SavePythonStack(watch.options().folder); });
    RunContained(number, kSecondsToSaveInputs, [&] { InterruptCall(watch, slot, record.key); });
  });
  return record.key;
}

void RecordSurvival(int number, const CallKey& key) {
  ForEachWatchLocked([&](int, Watch& watch) {
    RunContained(number, kSecondsToRecord, [&] {
      const SurvivedRecord record = {0, key};
      watch.journal().AppendBytes(RecordType::kSurvived, &record, sizeof record, {});
    });
  });
}

void RecordInterruption() {
  const CrashLock lock;
  ForEachWatchLocked([](int slot, Watch& watch) {
    RunContained(SIGABRT, kSecondsToSaveInputs, [&] { InterruptCall(watch, slot, DyingKey()); });
  });
}

void Watch::Interrupt(const Call* call, const View& view, const CallKey& key) {
  if (view.watch_serial != serial_) return;
  journal_.Append(RecordType::kInterrupted, CallRecord{0, Locate(key, view)}, {},
                  Priority::kFailure);
  if (call) view.node->deferred->Store(journal_, deferred_graphs_, Priority::kFailure);
  // Reading a ref input or a variable takes its lock, which the interrupted kernel may hold.
  if (!call || absl::c_any_of(call->kernel->input_types(), tf::IsRefType)) return;
  const Scoped<bool> skip_variables(view.node->traits.reads_variables, false);
  // Nor may a dying thread wait for a device.
  const Scoped<bool> skip_device(view.node->copies_to_host, false);
  for (int slot = 0;
       slot < std::min(SlotCount(*call, *view.node, Role::kInput), kInterruptedInputs); ++slot) {
    const KernelTensor input(*call, *view.node, Role::kInput, slot);
    if (!input.exists()) continue;
    journal_.Append(RecordType::kTensor, input.Describe(Locate(key, view)), {}, Priority::kFailure);
  }
  saved_.SaveCrash(*call, *view.node, Locate(key, view));
}

void Watch::Crash(const View& view, CrashRecord record, std::string_view fields) {
  record.key = Locate(record.key, view);
  journal_.AppendBytes(RecordType::kCrash, &record, sizeof record, fields);
}

void Watch::AnnounceCrash() const {
  const std::string& notice = options_.crash_notice;
  [[maybe_unused]] const auto written = write(STDERR_FILENO, notice.data(), notice.size());
}

}  // namespace tfndbg
