// A list that a signal handler can walk: it takes no lock, and its slots are reused, never freed.
#ifndef TFNDBG_NATIVE_RECORDER_SLOT_LIST_H_
#define TFNDBG_NATIVE_RECORDER_SLOT_LIST_H_

#include <atomic>

namespace tfndbg {

template <typename Value>
class SlotList {
 public:
  struct Slot : Value {
    std::atomic<bool> taken = true;
    Slot* next = nullptr;
  };

  // A slot that is reused keeps its last value.
  Slot* Take() {
    for (Slot* slot = first(); slot; slot = slot->next) {
      if (!slot->taken.exchange(true)) return slot;
    }
    Slot* slot = new Slot;
    slot->next = first();
    while (!first_.compare_exchange_weak(slot->next, slot)) continue;
    return slot;
  }
  static void Release(Value* value) { static_cast<Slot*>(value)->taken = false; }

  // Released slots are in the list too.
  Slot* first() const { return first_.load(); }
  void Abandon() { first_ = nullptr; }

 private:
  std::atomic<Slot*> first_ = nullptr;
};

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_RECORDER_SLOT_LIST_H_
