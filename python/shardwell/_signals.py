"""Lets Python's signal handlers run while the library waits, and ends the wait if one raises."""

import ctypes as c
import threading
from collections.abc import Iterator

_pending: list[BaseException] = []


def _checks() -> Iterator[bool]:
    """Python runs handlers as soon as it is entered. A generator is entered inside its `try`."""
    has_raised = False
    while True:
        try:
            while True:
                is_news, has_raised = has_raised, False
                yield is_news
        except GeneratorExit:
            return
        except BaseException as error:
            _pending[:] = [error]
            has_raised = True


_generator = _checks()
next(_generator)
check = c.CFUNCTYPE(c.c_bool)(_generator.__next__)


def raise_pending() -> None:
    """Raises what a handler has raised during the call that has just returned."""
    if _pending and threading.current_thread() is threading.main_thread():
        raise _pending.pop() from None
