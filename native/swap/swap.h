// A rebuilt library registers nothing as it loads. It offers its kernels, and Python puts them in
// place through the C functions of swap.cc.
#ifndef TFNDBG_NATIVE_SWAP_SWAP_H_
#define TFNDBG_NATIVE_SWAP_SWAP_H_

#include <functional>
#include <string>

#include "tensorflow/core/framework/op_kernel.h"

namespace tfndbg {

using CreateKernel = std::function<tensorflow::OpKernel*(tensorflow::OpKernelConstruction*)>;

// `definition` is a serialized KernelDef. Returns true, to initialize a static.
bool OfferKernel(std::string definition, std::string class_name, CreateKernel create);

void ForEachOffer(
    const std::function<void(const std::string& definition, const CreateKernel&)>& use);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_SWAP_SWAP_H_
