#include "native/recorder/journal.h"

#include "tests/native/files.h"

namespace tfndbg::test {
namespace {

using namespace std::string_literals;

constexpr size_t kCapacity = 1 << 20;

NodeRecord* AppendNode(Journal& journal, uint32_t id, const std::string& name) {
  return journal.Append(RecordType::kNode, NodeRecord{0, sizeof(NodeRecord), id},
                        Fields().Add("name", name), Priority::kBulk);
}

// Returns how many it took.
size_t FillWithNodes(Journal& journal) {
  size_t count = 0;
  while (AppendNode(journal, count, std::string(500, 'n'))) CHECK(++count < kCapacity);
  return count;
}

void CheckThatAFindingFits(Journal& journal, const std::string& path) {
  for (int hop = 0; hop < 100; ++hop) {
    CHECK(journal.Append(RecordType::kTensor, TensorRecord{}, {}, Priority::kFailure));
  }
  CHECK_EQ(JournalRecords(path, RecordType::kTensor).size(), 100u);
}

TEST(AZeroByteEndsAValueAndStartsNoField) {
  CHECK_EQ(Fields().Add("a", "x\0y"s).Add("b", "").bytes(), "a\0x\0b\0\0"s);
}

TEST(StartsWithItsMagicAndAClock) {
  const std::string path = NewPath();
  const int64_t before = MonotonicNanoseconds();
  Journal journal(path, kCapacity);
  CHECK_EQ(Contents(path).substr(0, 8), "TFNDBGTB");
  const auto clock = Read<ClockRecord>(JournalRecords(path, RecordType::kClock).at(0));
  CHECK(before <= clock.monotonic_ns && clock.monotonic_ns <= MonotonicNanoseconds());
}

TEST(ARecordCanBeUpdatedAfterTheFileHasGrown) {
  const std::string path = NewPath();
  Journal journal(path, kCapacity);
  NodeRecord* first = AppendNode(journal, 7, "dense");
  FillWithNodes(journal);
  first->calls = 42;
  const std::string stored = JournalRecords(path, RecordType::kNode).at(0);
  CHECK_EQ(Read<NodeRecord>(stored).calls, 42u);
  CHECK_EQ(stored.substr(sizeof(NodeRecord)), "name\0dense\0\0\0\0\0\0"s);
}

TEST(NodesStopShortOfTheCapSoThatAFindingFits) {
  const std::string path = NewPath();
  Journal journal(path, kCapacity);
  const size_t nodes = FillWithNodes(journal);
  CHECK(nodes * 576 > kCapacity * 3 / 4);
  CHECK_EQ(JournalRecords(path, RecordType::kNode).size(), nodes);
  CHECK_EQ(Read<JournalHeader>(Contents(path)).refused, 1u);
  CheckThatAFindingFits(journal, path);

  while (journal.Append(RecordType::kHop, HopRecord{})) {
  }
  CHECK_EQ(Read<JournalHeader>(Contents(path)).refused, 2u);
  CHECK(journal.Append(RecordType::kCrash, CrashRecord{}, {}, Priority::kFailure));
  CHECK(Contents(path).size() <= kCapacity);
}

TEST(AFindingAlsoFitsOnAFullDisk) {
  const std::string path = NewPath();
  Journal journal(path, kCapacity);
  FileSizeLimit limit(kCapacity / 4);
  const size_t nodes = FillWithNodes(journal);
  CHECK(nodes > 0);
  CHECK_EQ(JournalRecords(path, RecordType::kNode).size(), nodes);
  CheckThatAFindingFits(journal, path);
}

TEST(FilesBesideItShareItsCap) {
  const std::string path = NewPath();
  Journal journal(path, kCapacity);
  const size_t spent = journal.spare_bytes();
  CHECK(spent > kCapacity / 2);
  journal.Spend(spent);
  CHECK_EQ(journal.spare_bytes(), 0u);
  FillWithNodes(journal);
  CheckThatAFindingFits(journal, path);
  CHECK(Contents(path).size() + spent <= kCapacity);
}

TEST(OutlivesAKilledProcess) {
  const std::string path = NewPath();
  InAProcessThatIsKilled([&] {
    Journal journal(path, kCapacity);
    journal.Note("last words");
    raise(SIGKILL);
  });
  CHECK_EQ(JournalRecords(path, RecordType::kNote).at(0).substr(sizeof(FieldsRecord)),
           "text\0last words\0"s);
}

TEST(EachRecordOfManyThreadsIsWholeOrCountedAsRefused) {
  constexpr uint32_t kEach = 1000;
  const auto name_of = [](uint32_t id) { return std::string(id % 97, 'a' + id / kEach); };
  const std::string path = NewPath();
  Journal journal(path, kCapacity);
  std::vector<char> accepted(kThreads * kEach);
  OnManyThreads([&](int thread) {
    for (uint32_t id = thread * kEach; id < (thread + 1) * kEach; ++id) {
      accepted[id] = AppendNode(journal, id, name_of(id)) != nullptr;
      CHECK(journal.spare_bytes() < kCapacity);
    }
  });

  std::vector<char> stored(accepted.size());
  const auto nodes = JournalRecords(path, RecordType::kNode);
  for (const std::string& node : nodes) {
    const uint32_t id = Read<NodeRecord>(node).id;
    CHECK_EQ(node.c_str() + sizeof(NodeRecord) + sizeof "name", name_of(id));
    ++stored.at(id);
  }
  CHECK(stored == accepted);
  const uint64_t refused = Read<JournalHeader>(Contents(path)).refused;
  CHECK(refused > 0);
  CHECK_EQ(nodes.size() + refused, accepted.size());
}

}  // namespace
}  // namespace tfndbg::test
