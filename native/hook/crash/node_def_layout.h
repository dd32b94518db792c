// Where the fields of a NodeDef are, so that one can be read from a core or by a debugger.
#ifndef TFNDBG_NATIVE_HOOK_CRASH_NODE_DEF_LAYOUT_H_
#define TFNDBG_NATIVE_HOOK_CRASH_NODE_DEF_LAYOUT_H_

#include <cstdint>
#include <map>
#include <string>

namespace tfndbg {

// Adds the offsets that tfnative_dbg/debuggers/inside/node_def.py reads. One that cannot be found
// is left out.
std::map<std::string, uint64_t> WithNodeDefLayout(std::map<std::string, uint64_t> layout);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_CRASH_NODE_DEF_LAYOUT_H_
