#include "native/recorder/mapped_file.h"

#include <system_error>

#include "tests/native/files.h"

namespace tfndbg::test {
namespace {

constexpr size_t kPage = 4096, kCapacity = 256 * kPage;

int ErrorOfMaking(const std::string& path, size_t initial) {
  try {
    MappedFile file(path, initial, kCapacity);
    return 0;
  } catch (const std::system_error& error) {
    return error.code().value();
  }
}

TEST(GrowsOnDemandAndKeepsItsAddress) {
  const std::string path = NewPath();
  MappedFile file(path, kPage, kCapacity);
  char* const data = file.data();
  data[0] = 'a';
  CHECK_EQ(Contents(path), "a" + std::string(kPage - 1, '\0'));

  CHECK_EQ(file.Reserve(kCapacity), 0);
  CHECK(file.data() == data);
  data[kCapacity - 1] = 'z';
  CHECK_EQ(file.Reserve(kPage), 0);
  CHECK(Contents(path) == "a" + std::string(kCapacity - 2, '\0') + "z");
}

TEST(NeverOverwritesAFile) {
  const std::string path = NewPath();
  std::ofstream(path) << "the user's";
  CHECK_EQ(ErrorOfMaking(path, kPage), EEXIST);
  CHECK_EQ(Contents(path), "the user's");
}

TEST(SaysWhyItCannotBeMade) {
  CHECK_EQ(ErrorOfMaking(NewPath() + "/no folder", kPage), ENOENT);
  FileSizeLimit limit(8 * kPage);
  CHECK_EQ(ErrorOfMaking(NewPath(), 9 * kPage), EFBIG);
}

TEST(AFailureToGrowLeavesItUsable) {
  const std::string path = NewPath();
  MappedFile file(path, kPage, kCapacity);
  FileSizeLimit limit(8 * kPage);
  CHECK_EQ(file.Reserve(9 * kPage), EFBIG);
  CHECK_EQ(file.Reserve(9 * kPage), EFBIG);
  file.data()[kPage - 1] = 'z';
  CHECK_EQ(Contents(path).at(kPage - 1), 'z');
}

}  // namespace
}  // namespace tfndbg::test
