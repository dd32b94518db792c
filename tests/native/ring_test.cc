#include "native/recorder/ring.h"

#include <list>
#include <map>

#include "tests/native/files.h"

namespace tfndbg::test {
namespace {

constexpr size_t kCapacity = 256 << 10;

CallKey Key(uint32_t thread, uint64_t call) { return {call, 0, 0, 0, 0, thread, 0}; }

void WriteCalls(Ring::Stream& stream, uint32_t thread, uint64_t count) {
  for (uint64_t call = 0; call < count; ++call) stream.Write(CallRecord{0, Key(thread, call)});
}

// What a reader finds in events.bin.
struct Stored {
  Stored(const std::string& path, RecordType type) {
    const std::string bytes = Contents(path);
    CHECK_EQ(bytes.substr(0, 8), "TFNDBGEV");
    header = Read<RingHeader>(bytes);
    dropped = header.dropped[static_cast<int>(type)];
    std::map<uint64_t, std::string_view> blocks;
    for (size_t index = 0; index < header.block_count; ++index) {
      const auto entry = Read<BlockEntry>(bytes, sizeof header + index * sizeof(BlockEntry));
      if (entry.sequence == 0 || entry.type != static_cast<uint32_t>(type)) continue;
      const size_t offset = header.data_offset + index * header.block_bytes;
      const auto block = std::string_view(bytes).substr(offset, header.block_bytes);
      CHECK(blocks.emplace(entry.sequence, block).second);
    }
    for (const auto& [sequence, block] : blocks) {
      for (std::string& record : Records(block, type)) records.push_back(std::move(record));
    }
  }

  // Each thread that has any record has its latest ones, in order and with no gap.
  void CheckLatestOf(uint64_t written_by_each) const {
    std::map<uint32_t, uint64_t> next;
    for (const std::string& record : records) {
      const auto key = Read<CallKey>(record, sizeof(uint64_t));
      CHECK_EQ(key.call, next.emplace(key.thread, key.call).first->second++);
    }
    for (const auto& [thread, end] : next) CHECK_EQ(end, written_by_each);
  }

  RingHeader header;
  uint64_t dropped;
  std::vector<std::string> records;  // oldest block first
};

struct Files {
  const std::string journal_path = NewPath(), path = NewPath();
  Journal journal{journal_path, 1 << 20};
};

TEST(KeepsAllThatFitsAndTakesOnlyTheRoomForIt) {
  Files files;
  Ring ring(files.path, kCapacity, files.journal);
  Ring::Stream stream(ring, RecordType::kCall);
  WriteCalls(stream, 1, 1000);
  const Stored stored(files.path, RecordType::kCall);
  CHECK_EQ(stored.records.size(), 1000u);
  CHECK_EQ(stored.dropped, 0u);
  stored.CheckLatestOf(1000);
  CHECK(Contents(files.path).size() < kCapacity / 2);
}

TEST(TheOldestGiveWayAndAreCounted) {
  for (size_t capacity : {16'384, 100'001, 3'000'000, 17'000'000}) {
    current_case = "capacity " + std::to_string(capacity);
    Files files;
    Ring ring(files.path, capacity, files.journal);
    Ring::Stream stream(ring, RecordType::kCall);
    const uint64_t written = capacity / sizeof(CallRecord) * 3 / 2 + 1;
    WriteCalls(stream, 1, written);
    const Stored stored(files.path, RecordType::kCall);
    CHECK_EQ(stored.records.size() + stored.dropped, written);
    CHECK(stored.records.size() * sizeof(CallRecord) > capacity / 2);
    stored.CheckLatestOf(written);
    CHECK(Contents(files.path).size() <= capacity);
  }
}

TEST(AQuietThreadKeepsItsLastRecords) {
  Files files;
  Ring ring(files.path, kCapacity, files.journal);
  Ring::Stream quiet(ring, RecordType::kCall), busy(ring, RecordType::kTensor);
  WriteCalls(quiet, 1, 3);
  for (int count = 0; count < 5000; ++count) busy.Write(TensorRecord{});
  CHECK(Stored(files.path, RecordType::kTensor).dropped > 0);
  CHECK_EQ(Stored(files.path, RecordType::kCall).records.size(), 3u);
}

TEST(AThreadThatFindsNoBlockCountsWhatItLoses) {
  Files files;
  Ring ring(files.path, 16 << 10, files.journal);
  std::list<Ring::Stream> streams;
  for (int thread = 0; thread < 10; ++thread) {
    WriteCalls(streams.emplace_back(ring, RecordType::kCall), thread, 5);
  }
  const Stored stored(files.path, RecordType::kCall);
  CHECK_EQ(stored.records.size(), stored.header.block_count * 5);
  CHECK_EQ(stored.records.size() + stored.dropped, 50u);
}

TEST(OnAFullDiskItReusesWhatItHasAndSaysSoOnce) {
  Files files;
  Ring ring(files.path, kCapacity, files.journal);
  Ring::Stream stream(ring, RecordType::kCall);
  FileSizeLimit limit(kCapacity / 2);
  WriteCalls(stream, 1, 10'000);
  const Stored stored(files.path, RecordType::kCall);
  CHECK(stored.records.size() > 1000);
  CHECK_EQ(stored.records.size() + stored.dropped, 10'000u);
  stored.CheckLatestOf(10'000);
  int notes = 0;
  for (const std::string& note : JournalRecords(files.journal_path, RecordType::kNote)) {
    if (note.find("could not grow") != std::string::npos) ++notes;
  }
  CHECK_EQ(notes, 1);
}

TEST(OutlivesAKilledProcess) {
  const std::string path = NewPath();
  InAProcessThatIsKilled([&] {
    Journal journal(path + " journal", 1 << 20);
    Ring ring(path, kCapacity, journal);
    Ring::Stream stream(ring, RecordType::kCall);
    WriteCalls(stream, 1, 100);
    raise(SIGKILL);
  });
  CHECK_EQ(Stored(path, RecordType::kCall).records.size(), 100u);
}

TEST(EachRecordOfManyThreadsIsWholeOrCountedAsDropped) {
  constexpr uint64_t kEach = 5000;
  const auto text_of = [](const CallKey& key) {
    return std::string(key.call % 301, 'a' + key.thread);
  };
  Files files;
  Ring ring(files.path, kCapacity, files.journal);
  OnManyThreads([&](int thread) {
    Ring::Stream calls(ring, RecordType::kCall), probes(ring, RecordType::kProbe);
    for (uint64_t call = 0; call < kEach; ++call) {
      const CallKey key = Key(thread, call);
      calls.Write(CallRecord{0, key});
      probes.Write(ProbeRecord{0, key}, text_of(key));
    }
  });

  for (RecordType type : {RecordType::kCall, RecordType::kProbe}) {
    const Stored stored(files.path, type);
    CHECK(stored.records.size() >= kThreads);
    CHECK_EQ(stored.records.size() + stored.dropped, kThreads * kEach);
    stored.CheckLatestOf(kEach);
  }
  for (const std::string& probe : Stored(files.path, RecordType::kProbe).records) {
    CHECK_EQ(probe.c_str() + sizeof(ProbeRecord), text_of(Read<ProbeRecord>(probe).key));
  }
  CHECK(Contents(files.path).size() <= kCapacity);
}

}  // namespace
}  // namespace tfndbg::test
