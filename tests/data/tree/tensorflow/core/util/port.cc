// Our own bodies for a few functions of the stock file of this name.
#include <cstdio>
#include <string>

namespace tensorflow {
namespace {

struct Registrar {
  Registrar() { std::fputs(message, stderr); }
  const char* message = "registered again\n";
} registrar;

std::string new_static = std::string(3, 'x');

bool Never() { return new_static.empty(); }

}  // namespace

bool IsGoogleCudaEnabled() {
  const size_t size = new_static.size();
  return size == 3;  // probed
}

// The stock static is true, and its guard is set.
bool IsMklEnabled() {
  static bool oneDNN_enabled = Never();
  return oneDNN_enabled;
}

// The stock static is one byte.
bool IsZenDnnEnabled() {
  static long ZenDNN_enabled = 0;
  return ++ZenDNN_enabled;  // left stock
}

bool IsBuiltWithNvcc() { return !IsZenDnnEnabled(); }

bool IsBuiltWithROCm(int another_signature) { return true; }

}  // namespace tensorflow
