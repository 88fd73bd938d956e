"""Letting Ctrl-C and SIGTERM interrupt only where nothing is half done."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class Interrupts:
    """A first signal raises `KeyboardInterrupt` only inside `allowed`, and a second at once."""

    def __init__(self) -> None:
        self._has_come = self._is_allowed = False

    @contextmanager
    def held(self) -> Iterator[None]:
        with ExitStack() as stack:
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, self._handle))
            try:
                yield
            except Exception:
                if not self._has_come:  # it outranks an outage, after which the caller goes on
                    raise
        if self._has_come:
            raise KeyboardInterrupt

    @contextmanager
    def allowed(self) -> Iterator[None]:
        self._is_allowed = True
        try:
            if self._has_come:
                raise KeyboardInterrupt
            yield
        finally:
            self._is_allowed = False

    def _handle(self, *_: object) -> None:
        is_second, self._has_come = self._has_come, True
        if is_second or self._is_allowed:
            self._is_allowed = False
            raise KeyboardInterrupt
