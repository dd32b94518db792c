// Replaces virtual functions of the wheel's classes, and functions that a library imports.
#ifndef TFNDBG_NATIVE_HOOK_INTERCEPT_PATCHES_H_
#define TFNDBG_NATIVE_HOOK_INTERCEPT_PATCHES_H_

#include <string>
#include <vector>

#include "native/abi/vtable.h"

namespace tfndbg {

// Null if the wheel lacks the class. Its name is relative to namespace tensorflow, unless it starts
// with "::".
void** FindVtable(const std::string& class_name);

// Sends one library's calls of a dynamic symbol to `ours`, by rewriting its global offset table.
// `library` is any address in it. Does nothing if the library has no entry for the symbol.
void RedirectImport(const void* library, const char* symbol, void* ours);

// Collects patches and applies them together, so that a failed check leaves the wheel unchanged.
class Patches {
 public:
  // Stores the stock function in `stock`. Throws std::runtime_error unless the slot that the
  // headers give `member` holds a function of that name.
  template <typename Member, typename Function>
  void Add(const std::string& class_name, const std::string& function, Member member,
           Function* ours, Function*& stock) {
    void** slot = CheckedSlot(class_name, function, VtableIndex(member));
    stock = reinterpret_cast<Function*>(*slot);
    patches_.push_back({slot, reinterpret_cast<void*>(ours)});
  }
  // For a function that is in too many vtables to name: every pointer to it in the read-only data
  // of the wheel's libraries.
  void AddEverywhere(const void* stock, void* ours);
  void Apply() const;

 private:
  static void** CheckedSlot(const std::string& class_name, const std::string& function,
                            size_t index);

  std::vector<std::pair<void**, void*>> patches_;
};

// Returns the device classes that the wheel has.
std::vector<std::string> PatchDevices(Patches& patches);  // in devices.cc
void PatchFunctions(Patches& patches);                    // in functions.cc
void PatchOperations(Patches& patches);                   // in operations.cc
void PatchEagerCopies(Patches& patches);                  // in eager_copies.cc
void PatchProfiler(Patches& patches);                     // in origin.cc
void PatchConstructors(Patches& patches);                 // in node_setup.cc
void PatchStages(Patches& patches);                       // in stages.cc
void RedirectShapeFunctions();                            // in node_setup.cc

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_INTERCEPT_PATCHES_H_
