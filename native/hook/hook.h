// What the Python bindings see of the hook. Includes no TensorFlow header.
#ifndef TFNDBG_NATIVE_HOOK_HOOK_H_
#define TFNDBG_NATIVE_HOOK_HOOK_H_

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "native/health/health.h"

namespace tfndbg {

enum class Level { kRecord, kCheck, kFull };

struct WatchOptions {
  std::string folder;
  Level level = Level::kCheck;
  size_t max_bytes = 0;
  // The most bytes that are held of a step, for a rerun. Zero to hold none.
  size_t largest_step = 0;
  std::vector<std::string> ops;    // empty for all
  std::vector<std::string> nodes;  // shell patterns; empty for all
  int64_t every = 1;
  // A kernel's source file, by its op, or by "op class" where the op has several.
  std::map<std::string, std::string> files;
  // From tfnative_dbg/recording/ops.py.
  std::map<std::string, std::vector<std::string>> op_patterns;
  std::string rewrite_prefix;
  bool hash = false;
  bool logs_are_news = false;
  // Each eager op on a device is then waited for, so that the op that raises is the one at fault.
  bool stop_on_nan = false;
  // Shell patterns of nodes and ops whose inputs are always copied before they run.
  std::vector<std::string> keep_inputs;
  // See guarded_tensors.h. The nodes and ops that match `allow` may leave outputs unwritten.
  bool guard = false;
  std::vector<std::string> allow;
  // Without them, the flags are not used, and each output that is described is scanned.
  bool shortcuts = true;
  // The kernels that are known to raise the processor's flags. See FlagsKey in nodes.cc.
  std::set<std::string> flag_raisers;
  // To find those: notes whether each kernel that made a bad value raised one.
  bool tries_flags = false;
  // What to print if the process crashes, when no launcher is there to report.
  std::string crash_notice;

  // For a stream: where its sender looks, and patterns of the nodes whose whole outputs it gets.
  std::string stream_folder;
  std::vector<std::string> stream_values;
  // Whether Choose decides what is watched.
  bool selective = false;

  bool filters_kernels() const { return !ops.empty() || !nodes.empty() || selective; }
  bool sees_every_write() const { return shortcuts && !filters_kernels() && every == 1; }
};

enum class Detail { kNothing, kHealth, kValues };

// Regular expressions, of which the empty one takes all.
struct Choice {
  Detail detail;
  std::string nodes, ops, dtypes;
};

// A line of the user's code. Never freed.
struct Line {
  std::string file, function, text;
  int number;
};

// Hooks every device class of the wheel, and names them. Throws std::runtime_error, with nothing
// changed, if the wheel is not laid out as its headers say.
std::vector<std::string> HookDevices();

// Returns the watch's handle. Throws std::system_error if its files cannot be made, and
// std::runtime_error if this wheel's tensors cannot be guarded.
int StartWatch(WatchOptions options);
void StopWatch(int handle);
// For when stock code has been replaced: no kernel's flags are trusted from now on.
void DistrustFlags();
// Waits for the checks that are enqueued on devices, and records what they found.
void SettleDevices();
// Starts the next step of eager code, and returns its number.
int64_t MarkStep(int handle);
// For the work that a thread asks for from now on. See Selections.
void Choose(int handle, uint32_t thread, const Choice& choice);
// Stores what Python has found out, beside the records that it explains.
// Returns false if it found no room.
bool RecordDetail(int handle, const std::string& kind, const std::string& json);
// For when the program has not caught an error. See Failures.
void StoreFailures(int handle);
// Takes room under the size cap for a file that Python writes. Returns false if there is too
// little.
bool ReserveRoom(int handle, size_t bytes);
// For graphs that found no room: they are stored if something fails in them while the result lives.
std::shared_ptr<void> DeferGraphs(int handle, std::vector<std::string> names,
                                  const std::vector<std::string>& descriptions);

// A ProbeSink, for rebuilt libraries.
std::string RecordProbe(const std::string& place, const std::string& text);
// For a sanitizer to call as it ends the process: stores the kernel call that the thread serves.
void RecordInterruption();
// A copy that Python makes with no kernel.
void RecordCopy(const Line* line, const std::string& from, const std::string& to, uint64_t bytes);
// Sets the VLOG level of the files that match, and returns the level that they had. Throws
// std::runtime_error on a wheel that reads its levels only as it loads.
int SetVlogLevel(const std::string& pattern, int level);

// Lets the launcher read this process's stacks, and leaves SIGQUIT to it.
void ServeLauncher(int pid);
// Where the fields are that a debugger reads in TensorFlow's objects.
std::map<std::string, uint64_t> Layout();

// Brackets a call, from `line`, of a function or of a session's `graph`. Returns the step's
// number. Inside another call it does nothing, and returns zero.
int64_t EnterStep(const std::string& function, const std::string& graph, const Line* line);
void LeaveStep();
// The id of the function that the thread is calling, and the number of that call. Zeros if none.
std::pair<uint32_t, int64_t> CurrentStep();
// What that call has taken from an iterator. See Batches.
std::vector<std::string> TakenBatch();

// The handles of an eager op's first tensors; null where it has none, or a tape dropped it.
struct Operands {
  const void* inputs[2];
  const void* output;
};

// Brackets the gradient function of an eager op, whose own ops then get that op's line.
void EnterGradient(const std::string& op, const Operands& operands);
void LeaveGradient();
// Settles the devices first.
// False also inside a kernel, as in tf.py_function, whose Python is not the program's top level.
bool AnyBadBuffer();
// Marks the gradient in this tensor handle as asked for. A tape also computes ones that are not.
void ReturnGradient(const void* handle);

// How a bad tensor got to Python.
enum class Handover { kAsGradient, kAsValues };
void HandOver(const void* address, const Health& health, Handover how);

// News is whatever Python should look at once the op or call that made it is over: a graph that
// ran for the first time, a bad value, a log to forward. Returns whether the thread has any.
bool TakeNews();
// While a thread is muted, the ops that it runs are not watched. Returns whether it was.
bool Mute(bool muted);

// The bindings supply the rest. They take the GIL, and do nothing on a thread that is not Python's.
struct FoundLine {
  const Line* line;  // null if no frame is the user's
  int depth;         // how many frames were passed over
  bool raised;
};
FoundLine AskForLine();
// Returns false if Python raised.
bool DeliverNews();
// For the crash handler, so these two neither take the GIL nor allocate.
bool IsPythonThread();
// In faulthandler's format, from the innermost frame.
void WritePythonStack(int file);
// An op fails with this message to carry an exception of Python's back out of TensorFlow.
constexpr char kPythonRaised[] = "tfndbg: interrupted";

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_HOOK_H_
