// How a probe in a rebuilt library reaches the recorder in the hooks module.
#ifndef TFNDBG_NATIVE_ABI_PROBE_SINK_H_
#define TFNDBG_NATIVE_ABI_PROBE_SINK_H_

#include <cstddef>
#include <string>

namespace tfndbg {

// Short enough that the line and its prefix fit in one atomic write to a pipe, and its record in
// the ring's smallest block.
constexpr size_t kLongestProbeText = 3000;

// Records a probe's output. Returns the current node and step, as text for the terminal's prefix.
using ProbeSink = std::string (*)(const std::string& place, const std::string& text);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_ABI_PROBE_SINK_H_
