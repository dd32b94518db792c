#include "native/hook/watch/float_flags.h"

#include <cfenv>
#include <cfloat>

#include "tests/native/check.h"

namespace tfndbg::test {
namespace {

void Divide(float a, float b) {
  volatile float numerator = a, denominator = b;
  numerator = numerator / denominator;
}

TEST(SeesOnlyNewBadValuesAndKeepsTheProgramsFlags) {
  std::feclearexcept(FE_ALL_EXCEPT);
  CHECK(FloatFlagsWork());
  Divide(1, 0);
  unsigned taken = TakeFloatFlags();
  Divide(1, 3);
  Divide(FLT_MIN, FLT_MAX);
  CHECK(!RestoreFloatFlags(taken));
  CHECK_EQ(std::fetestexcept(FE_DIVBYZERO | FE_OVERFLOW | FE_INVALID), FE_DIVBYZERO);

  taken = TakeFloatFlags();
  Divide(FLT_MAX, 0.5);
  CHECK(RestoreFloatFlags(taken));
  CHECK_EQ(std::fetestexcept(FE_DIVBYZERO | FE_OVERFLOW | FE_INVALID), FE_DIVBYZERO | FE_OVERFLOW);
}

TEST(IsClearOnlyOnceEveryTaskHasEndedCleanly) {
  for (const int raiser : {-1, 0, kThreads - 1}) {
    ShardFlags shards;
    shards.Reset(7);
    shards.NoteScheduled(7);
    OnManyThreads([&](int thread) {
      shards.NoteScheduled(7);
      CHECK(shards.state() != FlagState::kClear);
      shards.NoteEnded(7, thread == raiser);
    });
    shards.NoteEnded(7, false);
    CHECK(shards.state() == (raiser < 0 ? FlagState::kClear : FlagState::kRaised));
  }
}

TEST(ALateTaskDoesNotStandInForOneOfTheNextCall) {
  ShardFlags shards;
  shards.Reset(1);
  shards.NoteScheduled(1);
  shards.Reset(2);
  shards.NoteScheduled(2);
  shards.NoteEnded(1, false);
  CHECK(shards.state() == FlagState::kUnknown);
}

}  // namespace
}  // namespace tfndbg::test
