#include "native/hook/intercept/patches.h"

#include <dlfcn.h>
#include <link.h>

#include <stdexcept>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/types/span.h"
#include "native/hook/hook.h"

namespace tfndbg {

void** FindVtable(const std::string& name) {
  std::string symbol = absl::StartsWith(name, "::") ? "_ZTVN" : "_ZTVN10tensorflow";
  for (const auto scope : absl::StrSplit(name, "::", absl::SkipEmpty())) {
    absl::StrAppend(&symbol, scope.size(), scope);
  }
  auto** start = static_cast<void**>(dlsym(RTLD_DEFAULT, (symbol + "E").c_str()));
  return start ? start + 2 : nullptr;  // skips offset-to-top and the type_info pointer
}

void RedirectImport(const void* library, const char* symbol, void* ours) {
  Dl_info info;
  link_map* map = nullptr;
  if (!dladdr1(library, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP)) return;
  // The loader has already made the addresses among these absolute.
  uintptr_t dynamic[DT_NUM] = {};
  for (const ElfW(Dyn)* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag < DT_NUM) dynamic[entry->d_tag] = entry->d_un.d_val;
  }
  const auto* symbols = reinterpret_cast<const ElfW(Sym)*>(dynamic[DT_SYMTAB]);
  const auto* names = reinterpret_cast<const char*>(dynamic[DT_STRTAB]);
  for (const auto& [table, bytes] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}}) {
    const auto* relocations = reinterpret_cast<const ElfW(Rela)*>(dynamic[table]);
    for (size_t i = 0; i < dynamic[bytes] / sizeof *relocations; ++i) {
      const ElfW(Rela)& relocation = relocations[i];
      const auto type = ELF64_R_TYPE(relocation.r_info);
      if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
          std::strcmp(names + symbols[ELF64_R_SYM(relocation.r_info)].st_name, symbol) == 0) {
        PatchVtable(reinterpret_cast<void**>(map->l_addr + relocation.r_offset), ours);
      }
    }
  }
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

void Patches::AddEverywhere(const void* stock, void* ours) {
  using Segments = std::vector<absl::Span<void*>>;
  const auto collect = [](dl_phdr_info* library, size_t, void* segments) {
    if (!absl::StrContains(library->dlpi_name, "/libtensorflow_")) return 0;
    for (const auto& segment : absl::MakeSpan(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_GNU_RELRO) continue;
      const uintptr_t start = (library->dlpi_addr + segment.p_vaddr) & ~(sizeof(void*) - 1);
      static_cast<Segments*>(segments)->emplace_back(reinterpret_cast<void**>(start),
                                                     segment.p_filesz / sizeof(void*));
    }
    return 0;
  };
  Segments segments;
  dl_iterate_phdr(collect, &segments);
  for (const absl::Span<void*> segment : segments) {
    for (void*& word : segment) {
      if (word == stock) patches_.push_back({&word, ours});
    }
  }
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
    PatchEagerCopies(patches);
    PatchConstructors(patches);
    PatchProfiler(patches);
    PatchStages(patches);
    patches.Apply();
    RedirectShapeFunctions();
    return devices;
  }();
  return hooked;
}

}  // namespace tfndbg
