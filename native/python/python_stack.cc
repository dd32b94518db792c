// Writes a thread's Python stack from inside a signal handler.
#include <Python.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>

#include "native/hook/hook.h"

// Only Python 3.11 and 3.12 always export faulthandler's function. In others, frames are read.
#if PY_MINOR_VERSION == 10
#define TFNDBG_READS_FRAMES
#include <frameobject.h>
#elif PY_MINOR_VERSION >= 13 && __has_include("internal/pycore_frame.h")
#define TFNDBG_READS_FRAMES
#define Py_BUILD_CORE
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Weverything"
#include "internal/pycore_frame.h"
#if __has_include("internal/pycore_interpframe.h")
#include "internal/pycore_interpframe.h"
#endif
#pragma clang diagnostic pop
#undef Py_BUILD_CORE
#endif

namespace tfndbg {
namespace {

#ifdef TFNDBG_READS_FRAMES

template <typename... Values>
void Print(int file, const char* format, Values... values) {
  char text[32];
  [[maybe_unused]] const auto written =
      write(file, text, snprintf(text, sizeof text, format, values...));
}

void PrintEscaped(int file, PyObject* text) {
  for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(text); ++i) {
    const Py_UCS4 letter = PyUnicode_READ_CHAR(text, i);
    Print(file, letter >= ' ' && letter <= '~' && letter != '\\' ? "%c" : "\\U%08x", letter);
  }
}

void PrintFrame(int file, const PyCodeObject* code, int line) {
  Print(file, "%s", "  File \"");
  PrintEscaped(file, code->co_filename);
  Print(file, "\", line %d in ", line);
  PrintEscaped(file, code->co_name);
  Print(file, "%c", '\n');
}

void DumpStack(int file, PyThreadState* thread) {
  constexpr int kMostFrames = 100;
#if PY_MINOR_VERSION == 10
  PyFrameObject* frame = thread->frame;
  for (int count = 0; frame && count < kMostFrames; frame = frame->f_back, ++count) {
    PrintFrame(file, frame->f_code, PyFrame_GetLineNumber(frame));
  }
#else
  _PyInterpreterFrame* frame = thread->current_frame;
  for (int count = 0; frame && count < kMostFrames; frame = frame->previous, ++count) {
    if (_PyFrame_IsIncomplete(frame)) continue;
    PrintFrame(file, _PyFrame_GetCode(frame), PyUnstable_InterpreterFrame_GetLine(frame));
  }
#endif
}

#else

const auto dump_traceback =
    reinterpret_cast<void (*)(int, PyThreadState*)>(dlsym(RTLD_DEFAULT, "_Py_DumpTraceback"));

void DumpStack(int file, PyThreadState* thread) {
  if (dump_traceback) dump_traceback(file, thread);
}

#endif

}  // namespace

bool IsPythonThread() { return Py_IsInitialized() && PyGILState_GetThisThreadState(); }

void WritePythonStack(int file) { DumpStack(file, PyGILState_GetThisThreadState()); }

}  // namespace tfndbg
