"""Holds Ctrl-C and SIGTERM back until there is a checkpoint."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any, NoReturn


class Signals:
    received = 0  # The signal's number.

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}

    def _restore(self) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def _note(self, number: int, frame: Any) -> None:
        if self.received and number == signal.SIGINT:  # A second Ctrl-C does not wait.
            self.deliver(number)
        self.received = number

    def deliver(self, number: int) -> NoReturn:
        self._restore()
        self.received = 0
        signal.raise_signal(number)
        raise KeyboardInterrupt

    @contextlib.contextmanager
    def held_back(self) -> Iterator["Signals"]:
        for number in (signal.SIGINT, signal.SIGTERM):
            ours = signal.getsignal(number) not in (signal.SIG_IGN, None)
            if ours and threading.current_thread() is threading.main_thread():
                self._handlers[number] = signal.signal(number, self._note)
        try:
            yield self
        finally:
            self._restore()
        if self.received:
            self.deliver(self.received)
