// What C++ and Python both spell out. tests/test_layouts.py holds Python's side to this one.
#ifndef TFNDBG_NATIVE_PYTHON_SHARED_LAYOUT_H_
#define TFNDBG_NATIVE_PYTHON_SHARED_LAYOUT_H_

#include <cstdint>
#include <map>
#include <string>

namespace tfndbg {

// For each struct, the offset and the size of each field. The name "" stands for the whole struct.
using FieldExtents = std::map<std::string, std::pair<size_t, size_t>>;
std::map<std::string, FieldExtents> SharedStructs();
// Enumerators and limits, by their qualified names.
std::map<std::string, int64_t> SharedConstants();

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_PYTHON_SHARED_LAYOUT_H_
