"""What one check of manifests may cost, whatever the input is."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

MIB = 1 << 20
MOST_SECONDS = 300
MOST_MEMORY = 1024 * MIB
"""For doctor itself, and as much again for the one renderer that runs at a time."""
MOST_PROGRAM_SECONDS = 60
MOST_DISK = 512 * MIB
MOST_COPIES = 20_000
"""The files and directories that one rendering may need."""
MOST_RENDERINGS = 5_000
_LOOK_EVERY_SECONDS = 0.1


class PastLimit(BaseException):
    """It ends the whole check. It is no Exception, so that nothing takes it for the failure of one part."""

    def __init__(self, limit: str) -> None:
        super().__init__(f"the input needs more than {limit}; check one directory at a time, or use --exclude")


@contextmanager
def bounded() -> Iterator[None]:
    """Raises PastLimit from wherever the time or the memory goes. Only a signal interrupts a regular expression."""
    process, deadline = psutil.Process(), time.monotonic() + MOST_SECONDS
    ceiling = process.memory_info().rss + MOST_MEMORY

    def look(*_: object) -> None:
        if time.monotonic() > deadline:
            raise PastLimit(f"the limit of {MOST_SECONDS} seconds")
        if process.memory_info().rss > ceiling:
            raise PastLimit(f"the limit of {MOST_MEMORY // MIB:,} MiB of memory")
        _look_again_soon()

    def on_dropped_error(dropped: "sys.UnraisableHookArgs") -> None:
        """Python drops what is raised in a finalizer, and the signal may arrive while one runs."""
        if isinstance(dropped.exc_value, PastLimit):
            _look_again_soon()
        else:
            hook_before(dropped)

    hook_before, sys.unraisablehook = sys.unraisablehook, on_dropped_error
    handler_before = signal.signal(signal.SIGALRM, look)
    try:
        _look_again_soon()
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler_before)
        sys.unraisablehook = hook_before


def _look_again_soon() -> None:
    """The timer fires once, so that no second signal interrupts the cleaning up after a limit."""
    signal.setitimer(signal.ITIMER_REAL, _LOOK_EVERY_SECONDS)
