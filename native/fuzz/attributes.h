// Generates attribute values that the OpDef and the kernel's constraints allow.
#ifndef TFNDBG_NATIVE_FUZZ_ATTRIBUTES_H_
#define TFNDBG_NATIVE_FUZZ_ATTRIBUTES_H_

#include "native/fuzz/random.h"
#include "native/fuzz/target.h"

namespace tfndbg::fuzz {

tf::NodeDef NewAttributes(const tf::OpDef& op, const Kernel& kernel, Random& random);
void ChangeAttribute(const tf::OpDef& op, const Kernel& kernel, tf::NodeDef& node, Random& random);
// Sets only the attributes that the kernel's registration constrains.
void Constrain(const tf::OpDef& op, const Kernel& kernel, tf::NodeDef& node, Random& random);

}  // namespace tfndbg::fuzz

#endif  // TFNDBG_NATIVE_FUZZ_ATTRIBUTES_H_
