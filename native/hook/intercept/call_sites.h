// Where in the user's program an op or a call comes from.
#ifndef TFNDBG_NATIVE_HOOK_INTERCEPT_CALL_SITES_H_
#define TFNDBG_NATIVE_HOOK_INTERCEPT_CALL_SITES_H_

#include <memory>
#include <string>

#include "native/hook/hook.h"
#include "native/recorder/journal.h"

namespace tfndbg {

// There is one for each distinct value, and it is never freed, so its address stands for it.
struct CallSite {
  const Line* line;
  std::string device;       // as requested
  std::string gradient_of;  // the forward op, in which case `line` is that op's
  std::string graph;        // of a session
  const CallSite* without_line;
};

// `stack` is TensorFlow's capture of the thread's Python frames. Returns null if Python raised.
const CallSite* CallSiteOfOperation(const std::shared_ptr<const void>& stack,
                                    const std::string& device);
const CallSite* CallSiteOfLine(const Line* line, const std::string& graph);
void AddCallSite(Fields& fields, const CallSite* site);

// Lets EnterGradient find the site again.
void RememberForGradient(std::string_view op, const Operands& operands, const CallSite* site);

}  // namespace tfndbg

#endif  // TFNDBG_NATIVE_HOOK_INTERCEPT_CALL_SITES_H_
