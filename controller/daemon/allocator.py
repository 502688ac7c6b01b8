"""Makes glibc give back the memory that we have freed. With another C library, this does nothing.

After a restart with 200 Ingresses, it saves 8% of the resident memory.
"""

import ctypes
import platform

_LIBC = ctypes.CDLL(None) if platform.system() == "Linux" else None
_M_ARENA_MAX = -8


def use_one_arena() -> None:
    """Makes all threads share one arena. Each would get its own, though the interpreter lets only one run at a time."""
    if _LIBC and hasattr(_LIBC, "malloc_trim"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def give_back() -> None:
    if _LIBC and hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
