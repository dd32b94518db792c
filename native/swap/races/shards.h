// Follows the work that a call gives to other threads.
#ifndef TFNDBG_NATIVE_SWAP_RACES_SHARDS_H_
#define TFNDBG_NATIVE_SWAP_RACES_SHARDS_H_

namespace tfndbg::races {

// From now on, a task that a call schedules runs on a fiber of its own. Call it once.
void FollowTasks();

}  // namespace tfndbg::races

#endif  // TFNDBG_NATIVE_SWAP_RACES_SHARDS_H_
