// Calls are compared only while both are in flight. So a call that is about to end waits for the
// process to come to rest: whatever runs meanwhile cannot depend on it.
#ifndef TFNDBG_NATIVE_SWAP_RACES_OVERLAP_H_
#define TFNDBG_NATIVE_SWAP_RACES_OVERLAP_H_

namespace tfndbg::races {

// Returns once every other thread is asleep or waits here too, or after a second at most.
void WaitForOtherThreads();

}  // namespace tfndbg::races

#endif  // TFNDBG_NATIVE_SWAP_RACES_OVERLAP_H_
