// Steers away from the kinds of call that keep killing the process. A restart costs as much as a
// few hundred calls, so one shallow bug would otherwise hide all the others.
#ifndef TFNDBG_NATIVE_FUZZ_HAZARDS_H_
#define TFNDBG_NATIVE_FUZZ_HAZARDS_H_

#include "native/fuzz/random.h"
#include "native/fuzz/target.h"

namespace tfndbg::fuzz {

class Hazards {
 public:
  explicit Hazards(const Call& call);

  // Counts the call as a crash in advance, since a crash runs no more code. Survived undoes that.
  void Starting() const;
  void Survived() const;
  bool AreWorthIt(Random& random) const;

 private:
  // Hashes of the attributes, and of each input's rank, size and first value.
  absl::InlinedVector<uint16_t, 8> traits_;
};

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_HAZARDS_H_
