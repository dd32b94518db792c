#include "native/hook/intercept/patches.h"

#include <dlfcn.h>

#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "native/hook/hook.h"

namespace tfndbg {

void** FindVtable(const std::string& name) {
  std::string symbol = "_ZTVN10tensorflow";
  for (const auto scope : absl::StrSplit(name, "::")) absl::StrAppend(&symbol, scope.size(), scope);
  auto** start = static_cast<void**>(dlsym(RTLD_DEFAULT, (symbol + "E").c_str()));
  return start ? start + 2 : nullptr;  // past the offset to the top and the type
}

// The headers give the slot; the name of the function in it proves that the binary agrees.
void** Patches::CheckedSlot(const std::string& class_name, const std::string& function,
                            size_t index) {
  void** vtable = FindVtable(class_name);
  if (!vtable) throw std::runtime_error("it does not export " + class_name);
  const std::string mangled = std::to_string(function.size()) + function + "E";
  Dl_info info;
  if (dladdr(vtable[index], &info) && info.dli_sname &&
      std::strstr(info.dli_sname, mangled.c_str())) {
    return vtable + index;
  }
  throw std::runtime_error(class_name + "::" + function +
                           " is not in the vtable slot that the wheel's headers give it");
}

void Patches::Apply() const {
  for (const auto& [slot, function] : patches_) {
    if (!PatchVtable(slot, function)) {
      throw std::runtime_error("the system does not let its vtables be made writable");
    }
  }
}

std::vector<std::string> HookDevices() {
  static const std::vector<std::string> hooked = [] {
    Patches patches;
    const std::vector<std::string> devices = PatchDevices(patches);
    PatchFunctions(patches);
    PatchOperations(patches);
    PatchConstructors(patches);
    patches.Apply();
    return devices;
  }();
  return hooked;
}

}  // namespace tfndbg
