"""Sends a library's calls of locks and thread pools to native/swap/races, which tells TSAN of them.

They are matched by their demangled names, since their symbols differ from wheel to wheel.
"""

import re
import subprocess
from collections.abc import Sequence

from tfnative_dbg.environment import compiler

_ABSL = r"absl::(?:lts_\d+::)?"
_MUTEX = rf"(?:tsl::mutex|{_ABSL}Mutex)::"
_POOL = "tsl::thread::ThreadPool::"
_WORK = r"std::function<void \(long, long\)>"
# By the name of the wrapper, after `tfndbg_tsan_`. No function may take more than five words.
_WRAPPED = {
    "enter": r"__tsan_func_entry$",
    "exit": r"__tsan_func_exit$",
    "copy": r"(?:__tsan_)?mem(?:cpy|move)$",
    "fill": r"(?:__tsan_)?memset$",
    "thread_local": r"(?:__tls_get_addr|pthread_self|pthread_getspecific|gettid)$",
    "shard": rf"tensorflow::Shard\(int, [\w:]+\*, long, long, {_WORK}\)",
    "sharder": rf"tensorflow::Sharder::Do\(long, long, {_WORK} const&",
    "parallel_for": rf"{_POOL}(?:ParallelFor|TransformRangeConcurrently)\(.*{_WORK} const&\)",
    "parallel_for_with_id": rf"{_POOL}ParallelForWithWorkerId\(.*std::function<.*> const&\)",
    "destroy_pool": rf"{_POOL}~ThreadPool\(",
    "start_thread": r"std::thread::_M_start_thread\(std::unique_ptr",
    "lock": rf"{_MUTEX}(?:lock\(|Lock\(|LockWhen)",
    "try_lock": rf"{_MUTEX}(?:try_lock|TryLock)\(",
    "acquire": rf"{_MUTEX}(?:lock_shared|ReaderLock)|{_ABSL}BlockingCounter::Wait\("
    rf"|{_ABSL}base_internal::SpinLock(?:::SlowLock|Wait)\(",
    "try_acquire": rf"{_MUTEX}(?:try_lock_shared|ReaderTryLock)\("
    rf"|{_ABSL}Notification::HasBeenNotifiedInternal\(",
    "release": rf"{_MUTEX}[uU]nlock\(",
    "unlock_shared": rf"{_MUTEX}(?:unlock_shared|ReaderUnlock)\(",
    "await": rf"{_MUTEX}Await|{_ABSL}Barrier::Block\(",
    "wait_with_mutex": rf"{_ABSL}CondVar::Wait|tsl::internal::wait_until_system_clock\(",
    "wait_with_lock": r"tsl::condition_variable::wait\(",
    "notify": rf"{_ABSL}Notification::Notify\(",
    "wait_for_notification": rf"{_ABSL}Notification::WaitForNotification",
    "count_down": rf"{_ABSL}BlockingCounter::DecrementCount\(",
}
# The wrapper gets the real function as its sixth argument.
_THUNK = """
.globl __wrap_{symbol}
.hidden __wrap_{symbol}
.type __wrap_{symbol}, @function
__wrap_{symbol}:
  mov __real_{symbol}@GOTPCREL(%rip), %r9
  jmp *tfndbg_tsan_{wrapper}@GOTPCREL(%rip)
"""


def _undefined(objects: Sequence[str], *options: str) -> list[str]:
    command = [compiler.llvm_tool("llvm-nm"), "--undefined-only", "--no-sort", "-j", *options]
    listed = subprocess.run([*command, *objects], capture_output=True, text=True, check=True)
    return listed.stdout.splitlines()


def wrap(objects: Sequence[str]) -> tuple[list[str], str]:
    """The linker's flags, and the assembly that they need."""
    names = dict(zip(_undefined(objects), _undefined(objects, "--demangle"), strict=True))
    wrappers = {
        symbol: wrapper
        for symbol, name in names.items()
        for wrapper, pattern in _WRAPPED.items()
        if re.match(pattern, name)
    }
    thunks = (_THUNK.format(symbol=symbol, wrapper=each) for symbol, each in wrappers.items())
    assembly = '.section .note.GNU-stack,"",@progbits\n.text\n' + "".join(thunks)
    return [f"-Wl,--wrap={symbol}" for symbol in wrappers], assembly
