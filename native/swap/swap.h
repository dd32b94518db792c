// A rebuilt library registers no kernels when it loads. It only lists them, as "offers", and Python
// swaps them in through the C functions of swap.cc.
#ifndef TFNDBG_NATIVE_SWAP_SWAP_H_
#define TFNDBG_NATIVE_SWAP_SWAP_H_

#include <functional>
#include <string>

#include "tensorflow/core/framework/op_kernel.h"

namespace tfndbg {

using CreateKernel = std::function<tensorflow::OpKernel*(tensorflow::OpKernelConstruction*)>;

// `definition` is a serialized KernelDef. Returns true, so that it can initialize a static.
bool OfferKernel(std::string definition, std::string class_name, CreateKernel create);

void ForEachOffer(
    const std::function<void(const std::string& definition, const CreateKernel&)>& use);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_SWAP_SWAP_H_
