// How a probe in a rebuilt library reaches the recorder in the hooks module.
#ifndef TFNDBG_NATIVE_ABI_PROBE_SINK_H_
#define TFNDBG_NATIVE_ABI_PROBE_SINK_H_

#include <cstddef>
#include <string>

namespace tfndbg {

// With its prefix, a line fits one write to a pipe, and its record fits the smallest block.
constexpr size_t kLongestProbeText = 3000;

// Records the line, and returns which node and step it belongs to, as the terminal shows that.
using ProbeSink = std::string (*)(const std::string& place, const std::string& text);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_ABI_PROBE_SINK_H_
