// Included before a file of TensorFlow's source, whose stock build is already in the process.
#ifndef TFNDBG_NATIVE_SWAP_SECOND_COPY_H_
#define TFNDBG_NATIVE_SWAP_SECOND_COPY_H_

#include <string_view>

#include "tensorflow/core/common_runtime/input_colocation_exemption_registry.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/variant_op_registry.h"

// The stock build has already made these registrations, and repeating one would abort.
#undef REGISTER_INPUT_COLOCATION_EXEMPTION
#define REGISTER_INPUT_COLOCATION_EXEMPTION(...)
#undef REGISTER_UNARY_VARIANT_DECODE_FUNCTION
#define REGISTER_UNARY_VARIANT_DECODE_FUNCTION(...)
#undef INTERNAL_REGISTER_UNARY_VARIANT_DEVICE_COPY_FUNCTION
#define INTERNAL_REGISTER_UNARY_VARIANT_DEVICE_COPY_FUNCTION(...)
#undef REGISTER_UNARY_VARIANT_UNARY_OP_FUNCTION
#define REGISTER_UNARY_VARIANT_UNARY_OP_FUNCTION(...)
#undef REGISTER_UNARY_VARIANT_BINARY_OP_FUNCTION
#define REGISTER_UNARY_VARIANT_BINARY_OP_FUNCTION(...)

namespace tfndbg {

// False if the registration's text has a TypeConstraint on one of TFNDBG_SKIPPED_TYPES, which is a
// string such as " half tstring ".
constexpr bool IsWanted(std::string_view builder) {
  constexpr std::string_view kConstraint = "TypeConstraint<", kSkipped = TFNDBG_SKIPPED_TYPES;
  for (size_t start = 0; (start = builder.find(kConstraint, start)) != builder.npos; ++start) {
    const size_t end = builder.find_last_not_of(' ', builder.find('>', start) - 1) + 1;
    const size_t name = builder.find_last_of("<: ", end - 1) + 1;
    for (size_t at = 0; (at = kSkipped.find(builder.substr(name, end - name), at)) != kSkipped.npos;
         ++at) {
      if (kSkipped[at - 1] == ' ' && kSkipped[at + end - name] == ' ') return false;
    }
  }
  return true;
}

// A kernel template is instantiated only where it is constructed, so skipping unwanted
// registrations saves most of the compile time.
template <bool kWanted, typename Kernel>
bool RegisterIf(const tensorflow::KernelDef* definition, const char* class_name) {
  if constexpr (kWanted) {
    tensorflow::kernel_factory::OpKernelRegistrar(
        definition, class_name,
        [](tensorflow::OpKernelConstruction* context) -> tensorflow::OpKernel* {
          return new std::remove_pointer_t<Kernel>(context);
        });
  }
  return kWanted;
}

}  // namespace tfndbg

#undef REGISTER_KERNEL_BUILDER_IMPL_3
#define REGISTER_KERNEL_BUILDER_IMPL_3(counter, op, builder, is_system_kernel, ...)    \
  [[maybe_unused]] static const bool register_kernel_##counter =                       \
      ::tfndbg::RegisterIf<::tfndbg::IsWanted(#builder),                               \
                           decltype(new __VA_ARGS__(                                   \
                               std::declval<::tensorflow::OpKernelConstruction*>()))>( \
          builder.Build(), #__VA_ARGS__);

#endif  // TFNDBG_NATIVE_SWAP_SECOND_COPY_H_
