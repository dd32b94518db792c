// What is known about ops by their names. The table itself is tfnative_dbg/recording/ops.py.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_OP_TABLE_H_
#define TFNDBG_NATIVE_HOOK_WATCH_OP_TABLE_H_

#include <regex>
#include <string>

#include "native/hook/hook.h"

namespace tfndbg {

class OpTable {
 public:
  explicit OpTable(const WatchOptions& options)
      : patterns_(options.op_patterns), rewrite_prefix_(options.rewrite_prefix) {}

  // Throws std::out_of_range for a trait that the table lacks.
  bool Has(const std::string& name, const char* trait) const;
  // The op that oneDNN or Grappler started from: MatMul for _MklNativeFusedMatMul.
  std::string AskedOp(const std::string& ran_as) const;

 private:
  const std::map<std::string, std::vector<std::string>> patterns_;
  const std::regex rewrite_prefix_;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_OP_TABLE_H_
