// Replaces virtual functions of the wheel's classes: all that were asked for, or none.
#ifndef TFNDBG_NATIVE_HOOK_INTERCEPT_PATCHES_H_
#define TFNDBG_NATIVE_HOOK_INTERCEPT_PATCHES_H_

#include <string>
#include <vector>

#include "native/abi/vtable.h"

namespace tfndbg {

// The vtable of a class in namespace tensorflow, or null if the wheel lacks it.
void** FindVtable(const std::string& class_name);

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
  void Apply() const;

 private:
  static void** CheckedSlot(const std::string& class_name, const std::string& function,
                            size_t index);

  std::vector<std::pair<void**, void*>> patches_;
};

// Each is in the file of its name. The first returns the device classes that the wheel has.
std::vector<std::string> PatchDevices(Patches& patches);
void PatchFunctions(Patches& patches);
void PatchOperations(Patches& patches);
// In crashes.cc.
void PatchConstructors(Patches& patches);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_INTERCEPT_PATCHES_H_
