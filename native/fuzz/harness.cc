// libFuzzer's entry points, for any op.
#include <unistd.h>

#include <cstdio>
#include <iterator>
#include <sstream>

#include "absl/log/globals.h"
#include "absl/log/internal/globals.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "native/fuzz/allocator.h"
#include "native/fuzz/hazards.h"
#include "native/fuzz/mutator.h"
#include "native/fuzz/runner.h"

// Generated at link time. Under `tfndbg fuzz` (the driver), the environment names the op instead.
extern "C" const char tfndbg_fuzzed_op[];

namespace tfndbg::fuzz {
namespace {

constexpr size_t kPoolSize = 256;
// A call that allocates more stays out of the corpus, since all its mutations would be slow.
constexpr size_t kMostBytesInCorpus = 128 << 10;
constexpr int kNotForCorpus = -1;
// A shape function costs more than a small kernel. A stored input always gets it.
constexpr int kInputsPerShapeCall = 8;

Target* target;
bool input_is_mutated = false;
// Calls that the kernel accepted. Kept apart, since most corpus entries only reach an input check.
std::vector<std::string>& pool = *new std::vector<std::string>;
// Each distinct Status counts as coverage, so passing an input check is progress even when the
// check is in the wheel's uninstrumented code.
__attribute__((used, section("__libfuzzer_extra_counters"))) uint8_t statuses[1024];

void CountStatus(const absl::Status& status) {
  uint32_t hash = status.raw_code();
  for (const char letter : status.message().substr(0, 24)) {
    // The rest of the message may quote the input.
    if (!absl::ascii_isalpha(letter) && letter != ' ' && letter != '_') break;
    hash = hash * 31 + letter;
  }
  statuses[hash % sizeof statuses] = 1;
}

void Remember(absl::string_view entry) {
  if (pool.size() < kPoolSize) pool.emplace_back();
  pool[pool.size() < kPoolSize ? pool.size() - 1 : progress().accepted % kPoolSize] = entry;
}

std::optional<Call> Next(absl::string_view entry, Random& random) {
  if (random.Percent(pool.empty() ? 50 : 8)) return NewCall(*target, random);
  std::optional<Call> call =
      target->Parse(!pool.empty() && random.Percent(50) ? random.Among(pool) : entry);
  if (!call) return NewCall(*target, random);
  Mutate(*call, *target, random);
  return call;
}

// The driver passes --dtypes as DataType numbers. Empty for all.
std::vector<int> ChosenDtypes() {
  const char* numbers = getenv("_TFNDBG_FUZZ_DTYPES");
  std::istringstream stream(numbers ? numbers : "");
  return {std::istream_iterator<int>(stream), {}};
}

// Every rejected input would log a warning.
void SilenceWarnings() {
  setenv("TF_CPP_MIN_LOG_LEVEL", "3", 1);
#if !__has_include("tsl/platform/default/logging.h")
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  // Symbolizing the stack of a failed CHECK takes ten times as long as a restart.
  absl::log_internal::SetMaxFramesInLogStackTrace(0);
#endif
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  SilenceWarnings();
  if (IsPrebuilt()) StartPrebuilt();
  target = new Target(HasDriver() ? getenv("_TFNDBG_FUZZ_OP") : tfndbg_fuzzed_op);
  if (HasDriver()) {
    if (const auto dtypes = ChosenDtypes(); target->op() && !dtypes.empty()) {
      target->KeepOnly(dtypes);
    }
    const std::string op = target->op() ? target->op()->SerializeAsString() : "";
    dprintf(STDOUT_FILENO, "\ntfndbg: %zu %s\n", target->kernels().size(),
            absl::BytesToHexString(op).c_str());
  } else if (!target->op() || target->kernels().empty()) {
    fprintf(stderr, "tfndbg: no CPU kernel of %s is built in that can be fuzzed\n",
            tfndbg_fuzzed_op);
    _exit(2);
  }
  ServeDriver(argc, argv);
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  if (progress().inputs >= progress().most_inputs) exit(0);
  input_is_mutated = true;
  Random random(seed, progress().caution);
  for (int attempt = 0; attempt < 200; ++attempt) {
    const std::optional<Call> call = Next({reinterpret_cast<char*>(data), size}, random);
    if (!call || !Hazards(*call).AreWorthIt(random)) continue;
    if (const std::string entry = Target::Serialize(*call); entry.size() <= most) {
      memcpy(data, entry.data(), entry.size());
      return entry.size();
    }
  }
  return std::max<size_t>(size, 1);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  Progress& shared = progress();
  const bool counts = std::exchange(input_is_mutated, false);
  shared.inputs += counts;
  const absl::string_view entry(reinterpret_cast<const char*>(data), size);
  const std::optional<Call> call =
      size <= sizeof shared.input ? target->Parse(entry) : std::nullopt;
  if (!call) return 0;
  memcpy(shared.input, data, shared.size = size);

  const Hazards hazards(*call);
  hazards.Starting();
  ++shared.heartbeat;
  const absl::Status status = Run(*call, *target->op());
  if (!counts || shared.inputs % kInputsPerShapeCall == 0) RunShapeFunction(*call);
  ++shared.heartbeat;
  hazards.Survived();

  CountStatus(status);
  shared.accepted += counts && status.ok();
  shared.oversized += counts && absl::IsResourceExhausted(status);
  if (counts && BoundedAllocator::Get().used() > kMostBytesInCorpus) return kNotForCorpus;
  if (status.ok()) Remember(entry);
  return 0;
}

// tfnative_dbg/kernels/sanitizers.py explains most of these. The others limit memory use.
extern "C" const char* __asan_default_options() {
  return "detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=32:"
         "alloc_dealloc_mismatch=0:new_delete_type_mismatch=0:detect_container_overflow=0:"
         "detect_odr_violation=0:quarantine_size_mb=16:malloc_context_size=6";
}

extern "C" int __lsan_is_turned_off() { return 1; }

extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1:halt_on_error=1"; }

}  // namespace tfndbg::fuzz
