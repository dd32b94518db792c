#include "native/hook/watch/op_table.h"

#include <fnmatch.h>

namespace tfndbg {

bool OpTable::Has(const std::string& name, const char* trait) const {
  bool matched = false;
  for (const std::string& pattern : patterns_.at(trait)) {
    const bool excludes = pattern[0] == '!';
    if (fnmatch(pattern.c_str() + excludes, name.c_str(), 0) != 0) continue;
    if (excludes) return false;
    matched = true;
  }
  return matched;
}

std::string OpTable::AskedOp(const std::string& ran_as) const {
  return ran_as[0] == '_' ? std::regex_replace(ran_as, rewrite_prefix_, "") : ran_as;
}

}  // namespace tfndbg
