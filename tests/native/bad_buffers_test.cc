#include "native/hook/nonfinite/bad_buffers.h"

#include <mutex>

#include "tests/native/check.h"

namespace tfndbg::test {
namespace {

constexpr Health kOneNan = {4, 1, 0, 0, 0, 3, 0, 1, 3, 2, 1};

BufferId Address(uintptr_t index) { return {reinterpret_cast<const void*>((index + 1) * 64), 4}; }

BadBuffer Buffer(int64_t scope) {
  BadBuffer buffer{};
  buffer.health = kOneNan;
  buffer.scope = scope;
  buffer.flows.emplace_back();
  return buffer;
}

TEST(ForgetsABufferHoweverOftenItWasPut) {
  BadBuffers buffers;
  buffers.Erase(Address(0));
  CHECK(!buffers.any() && !buffers.MayHold(Address(0)));
  buffers.Put(Address(0), Buffer(1));
  buffers.Put(Address(0), Buffer(2));
  CHECK(buffers.any() && buffers.MayHold(Address(0)));
  CHECK_EQ(buffers.Find(Address(0))->scope, 2);
  buffers.Erase(Address(0));
  CHECK(!buffers.any() && !buffers.MayHold(Address(0)) && !buffers.Find(Address(0)));
}

TEST(AReusedAddressDoesNotMatch) {
  BadBuffers buffers;
  buffers.Put(Address(0), Buffer(7));
  buffers.Put(Address(1), Buffer(0));
  Health two_nans = kOneNan;
  ++two_nans.nan, --two_nans.positive;
  CHECK(buffers.Match(Address(0), kOneNan, 7));
  CHECK(!buffers.Match(Address(0), two_nans, 7));
  CHECK(!buffers.Match(Address(0), kOneNan, 8));
  CHECK(buffers.Match(Address(1), kOneNan, 8));
}

TEST(AFloodPushesOutTheOldest) {
  constexpr int kFlood = 200'000;
  BadBuffers buffers;
  for (int index = 0; index < kFlood; ++index) buffers.Put(Address(index), Buffer(0));
  CHECK(!buffers.Find(Address(0)));
  for (int index = kFlood - 10'000; index < kFlood; ++index) {
    CHECK(buffers.Find(Address(index)) && buffers.MayHold(Address(index)));
  }
  for (int index = 0; index < kFlood; ++index) buffers.Erase(Address(index));
  for (int index = 0; index < kFlood; ++index) CHECK(!buffers.MayHold(Address(index)));
}

TEST(AThreadSeesItsOwnBufferWithoutTheLock) {
  BadBuffers buffers;
  std::mutex mutex;
  OnManyThreads([&](int thread) {
    for (int round = 0; round < 1000; ++round) {
      const BufferId address = Address(round * kThreads + thread);
      {
        std::lock_guard lock(mutex);
        buffers.Put(address, Buffer(0));
      }
      CHECK(buffers.any() && buffers.MayHold(address));
      std::lock_guard lock(mutex);
      buffers.Erase(address);
    }
  });
  CHECK(!buffers.any());
}

}  // namespace
}  // namespace tfndbg::test
