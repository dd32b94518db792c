// What kind of op a kernel runs, as far as following a bad value needs to know.
#ifndef TFNDBG_NATIVE_HOOK_WATCH_TRAITS_H_
#define TFNDBG_NATIVE_HOOK_WATCH_TRAITS_H_

#include <string>

#include "native/hook/watch/op_table.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace tfndbg {

enum class Kind : uint8_t {
  kComputes,
  kRisky,     // computes in place, and can make a NaN or an infinity of everyday numbers
  kMoves,     // only copies or picks values
  kPasses,    // hands on a buffer that it was given
  kReads,     // gets its values from what is not a tensor of numbers: a file, a list, a queue
  kArgument,  // of a function
  kConstant,  // made by Python in eager mode
  kResult,    // of a function
};

struct Traits {
  Kind kind;
  bool is_xla, is_collective;
  // The two halves of an automatic XLA cluster.
  bool compiles_cluster, runs_cluster;
  bool gets_next;  // takes an element from an iterator
  bool bounded;    // its outputs are finite if its inputs are
  bool forwards_input;
  bool makes_integers;  // of floats
  bool reads_file;      // the one that its first input names
  bool calls_function;
  bool in_pipeline;      // a dataset or an iterator
  bool stores;           // puts its inputs into a list, a queue or a dataset
  bool unpacks;          // may take values out of one
  bool opens_variants;   // computes on a list or a sparse matrix, whose values must then be scanned
  bool copies_elements;  // between a tensor and a list
  bool uses_values;      // a bad input is either passed on by it, or masked
  bool reads_variables, writes_variables;
  bool uses_resources;  // in a way that is not known, which may be to write a variable
  bool scatters_nd;     // each row of its indices is a coordinate
  // The input that says which rows of the variables are written, or -1 for all.
  int indices_slot;
  // Outputs from this slot on are handed over without having been written.
  int first_unwritten_output;
};

Traits TraitsOf(const tensorflow::OpKernel& kernel, const std::string& class_name,
                const OpTable& table);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_WATCH_TRAITS_H_
