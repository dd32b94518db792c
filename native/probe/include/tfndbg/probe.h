// Probes for kernels that are edited by hand. docs/probes.md describes them.
//
//   TFNDBG_PRINTF("size={} input={}", size, context->input(0));
//   TFNDBG_PRINTF_IF(index >= size, "index={}", index);
//   TFNDBG_PRINTF_FIRST(3, "i={}", i);
//   TFNDBG_PRINTF_EVERY(1000, "i={}", i);
//   TFNDBG_HEALTH(*output);
//
// These five macros are public. Nothing else here is.
#ifndef TFNDBG_PROBE_H_
#define TFNDBG_PROBE_H_

#include "native/probe/values.h"

#define TFNDBG_PRINTF(...) TFNDBG_INTERNAL_BY_HAND(true, 0, 1, __VA_ARGS__)
#define TFNDBG_PRINTF_IF(condition, ...) TFNDBG_INTERNAL_BY_HAND(condition, 0, 1, __VA_ARGS__)
#define TFNDBG_PRINTF_FIRST(n, ...) TFNDBG_INTERNAL_BY_HAND(true, n, 1, __VA_ARGS__)
#define TFNDBG_PRINTF_EVERY(n, ...) TFNDBG_INTERNAL_BY_HAND(true, 0, n, __VA_ARGS__)
#define TFNDBG_HEALTH(tensor) TFNDBG_PRINTF("{} = {}", #tensor, tensor)

#define TFNDBG_INTERNAL_BY_HAND(condition, first, every, ...)                 \
  do {                                                                        \
    static ::tfndbg::ProbeSite tfndbg_site = {__FILE__, __LINE__};            \
    TFNDBG_INTERNAL_PROBE(tfndbg_site, condition, first, every, __VA_ARGS__); \
  } while (false)

// An expression, so that it can go where a statement cannot. Kernels are built at -O0, so a probe
// that does not fire must make no call and run no locked instruction.
#define TFNDBG_INTERNAL_PROBE(site, condition, first, every, ...)                        \
  (!__builtin_is_constant_evaluated() && ((first) <= 0 || !site.spent) && (condition) && \
           ((every) <= 1 || --site.skip < 0) && ::tfndbg::Admit(site, first, every)      \
       ? ::tfndbg::PrintProbe(site, __VA_ARGS__)                                         \
       : void())

#endif  // TFNDBG_PROBE_H_
