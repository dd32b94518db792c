// What the Python bindings see of the hook. Includes no TensorFlow header.
#ifndef TFNDBG_NATIVE_HOOK_HOOK_H_
#define TFNDBG_NATIVE_HOOK_HOOK_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tfndbg {

enum class Level { kRecord, kCheck, kFull };

struct WatchOptions {
  std::string folder;
  Level level;
  size_t max_bytes;
  std::vector<std::string> ops;    // empty for all
  std::vector<std::string> nodes;  // shell patterns; empty for all
  int64_t every;
  // A kernel's source file, by its op, or by "op class" where the op has several.
  std::map<std::string, std::string> files;
};

// Hooks every device class of the wheel, and names them. Throws std::runtime_error, with nothing
// changed, if the wheel is not laid out as its headers say.
std::vector<std::string> HookDevices();

// Returns the watch's handle. Throws std::system_error if its files cannot be made.
int StartWatch(WatchOptions options);
void StopWatch(int handle);
// Starts the next step of eager code, and returns its number.
int64_t MarkStep(int handle);

// A ProbeSink, for rebuilt libraries.
std::string RecordProbe(const std::string& place, const std::string& text);
// For a sanitizer to call as it ends the process: stores the kernel call that the thread serves.
void RecordInterruption();

// Brackets a call of a function. Returns false, and does nothing, inside another call.
bool EnterStep(const std::string& function);
void LeaveStep();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_HOOK_H_
