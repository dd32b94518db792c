#include "native/hook/watch/recent_health.h"

#include "tests/native/check.h"

namespace tfndbg::test {
namespace {

RecentHealth recent;
const char buffer = 0;

Health HealthOf(int64_t mark) { return {mark, 0, 0, 0, 0, mark, 0, 0, 0, 0, double(mark)}; }

TEST(FindsOnlyTheSameOutputAndItsLatestHealth) {
  recent.Put({1, 2, &buffer, 300}, HealthOf(1));
  recent.Put({1, 2, &buffer, 300}, HealthOf(2));
  CHECK_EQ(recent.Find({1, 2, &buffer, 300})->count, 2);
  CHECK(!recent.Find({9, 2, &buffer, 300}));
  CHECK(!recent.Find({1, 9, &buffer, 300}));
  CHECK(!recent.Find({1, 2, &recent, 300}));
  CHECK(!recent.Find({1, 2, &buffer, 900}));
}

TEST(NeverMixesTwoWritersOfOneEntry) {
  OnManyThreads([](int step) {
    for (int round = 0; round < 2000; ++round) {
      recent.Put({1, step, &buffer, 500}, HealthOf(step));
      const auto found = recent.Find({1, step, &buffer, 500});
      CHECK(!found || (found->count == step && found->variance == step));
    }
  });
}

}  // namespace
}  // namespace tfndbg::test
