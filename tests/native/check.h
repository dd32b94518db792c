// A test program's main(), and its macros. GoogleTest would be the build's only download.
#ifndef TFNDBG_TESTS_NATIVE_CHECK_H_
#define TFNDBG_TESTS_NATIVE_CHECK_H_

#include <atomic>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace tfndbg::test {

inline std::vector<std::pair<const char*, void (*)()>> tests;
// Printed with a failure, to say which of a loop's cases it was.
inline thread_local std::string current_case;

template <typename... Details>
[[noreturn]] void Fail(const char* file, int line, const Details&... details) {
  static std::mutex only_the_first;
  only_the_first.lock();
  std::cerr.precision(17);
  ((std::cerr << file << ":" << line << ": failed: ") << ... << details);
  std::cerr << "\n" << current_case << std::endl;
  std::_Exit(1);
}

constexpr int kThreads = 16;

// Calls work(0) to work(kThreads - 1), each on a thread of its own, once all have started.
template <typename Work>
void OnManyThreads(Work work) {
  std::atomic<int> started = 0;
  std::vector<std::thread> threads;
  for (int index = 0; index < kThreads; ++index) {
    threads.emplace_back([&, index] {
      for (++started; started < kThreads;) std::this_thread::yield();
      work(index);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

}  // namespace tfndbg::test

#define TEST(name)                                                                  \
  void name();                                                                      \
  [[maybe_unused]] const auto name##_added = test::tests.emplace_back(#name, name); \
  void name()

#define CHECK(condition) ((condition) ? void() : test::Fail(__FILE__, __LINE__, #condition))

#define CHECK_EQ(left, right)                                                            \
  [](const auto& a, const auto& b) {                                                     \
    if (a != b) test::Fail(__FILE__, __LINE__, #left " == " #right ": ", a, " and ", b); \
  }(left, right)

int main() {
  using namespace tfndbg;
  CHECK(!test::tests.empty());
  for (const auto& [name, run] : test::tests) {
    std::cerr << name << std::endl;
    test::current_case.clear();
    run();
  }
}

#endif  // TFNDBG_TESTS_NATIVE_CHECK_H_
