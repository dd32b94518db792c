#include "native/swap/swap.h"

#include <deque>
#include <map>
#include <mutex>

#include "native/abi/vtable.h"
#include "native/swap/calls.h"
#include "native/swap/checked_calls.h"
#include "tensorflow/core/framework/kernel_def.pb.h"

namespace tfndbg {

namespace tf = ::tensorflow;
using Factory = tf::kernel_factory::OpKernelFactory;

// TFNDBG_REGISTRAR is the mangled name of OpKernelRegistrar::InitInternal, which every
// REGISTER_KERNEL_BUILDER calls. The library is linked with --wrap for it.
void RealRegister(void* registrar, const tf::KernelDef* definition, absl::string_view class_name,
                  std::unique_ptr<Factory> factory) asm("__real_" TFNDBG_REGISTRAR);
void WrappedRegister(void* registrar, const tf::KernelDef* definition, absl::string_view class_name,
                     std::unique_ptr<Factory> factory) asm("__wrap_" TFNDBG_REGISTRAR);

namespace {

struct Offer {
  std::string definition, class_name;
  CreateKernel create;
  int made = 0;
};

struct Library {
  std::mutex mutex;
  std::deque<Offer> offers;
  std::map<const Factory*, Offer*> redirected;
};

Library& ThisLibrary() {
  static auto* library = new Library;
  return *library;
}

// Has no fields, so a stock factory becomes a Redirect by overwriting its vtable pointer. Changing
// the factory in place also reaches the per-thread copies of the registry that some releases keep.
struct Redirect final : Factory {
  tf::OpKernel* Create(tf::OpKernelConstruction* construction) override {
    Library& library = ThisLibrary();
    std::unique_lock lock(library.mutex);
    Offer& offer = *library.redirected.at(this);
    // A constructor may make other kernels.
    lock.unlock();
    tf::OpKernel* kernel = tfndbg_tsan_construct ? tfndbg_tsan_construct(offer.create, construction)
                                                 : offer.create(construction);
    lock.lock();
    if (kernel && CountCallsOf(*kernel)) ++offer.made;
    return kernel;
  }
};

}  // namespace

bool OfferKernel(std::string definition, std::string class_name, CreateKernel create) {
  ThisLibrary().offers.push_back({std::move(definition), std::move(class_name), std::move(create)});
  return true;
}

void ForEachOffer(const std::function<void(const std::string&, const CreateKernel&)>& use) {
  for (const Offer& offer : ThisLibrary().offers) use(offer.definition, offer.create);
}

void WrappedRegister(void*, const tf::KernelDef* definition, absl::string_view class_name,
                     std::unique_ptr<Factory> factory) {
  OfferKernel(definition->SerializeAsString(), std::string(class_name),
              [factory = factory.release()](auto* context) { return factory->Create(context); });
  delete definition;
}

// The serialized KernelDef of an offer, or null past the last one.
extern "C" const char* tfndbg_offer(size_t index, size_t* size) {
  const auto& offers = ThisLibrary().offers;
  if (index >= offers.size()) return nullptr;
  *size = offers[index].definition.size();
  return offers[index].definition.data();
}

// Makes `factory` create the offered kernel. To undo it, restore the factory's vtable pointer.
extern "C" void tfndbg_redirect(size_t index, Factory* factory) {
  static const auto* const model = new Redirect;
  Library& library = ThisLibrary();
  std::lock_guard lock(library.mutex);
  library.redirected[factory] = &library.offers[index];
  __atomic_store_n(reinterpret_cast<void***>(factory), VtableOf(model), __ATOMIC_RELEASE);
}

// Registers a kernel that the process lacks. Its priority is lowered: if the script then loads its
// own build of the op, two equal registrations would make the op unusable.
extern "C" void tfndbg_register(size_t index) {
  const Offer& offer = ThisLibrary().offers[index];
  auto* definition = new tf::KernelDef;
  if (!definition->ParseFromString(offer.definition)) return;
  definition->set_priority(definition->priority() - 1);
  auto factory = std::make_unique<Redirect>();
  tfndbg_redirect(index, factory.get());
  RealRegister(nullptr, definition, offer.class_name, std::move(factory));
}

// How many kernels created from this offer run this library's code.
extern "C" int tfndbg_kernels_made(size_t index) { return ThisLibrary().offers[index].made; }

extern "C" uint64_t tfndbg_calls(const char* op) { return CallsOf(op); }

}  // namespace tfndbg
