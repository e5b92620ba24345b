"""Shows a run as it goes: a bar on a terminal, and plain lines elsewhere and in the log file."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from rich import progress
from rich.console import Console, RenderableType
from rich.table import Table

PLAIN_LINE_SECONDS = 20


class Display:
    def __init__(self, console: Console | None = None, *, quiet: bool = False) -> None:
        self._console = console or Console(markup=False, highlight=False, emoji=False, quiet=quiet)
        self.renamed = "", ""  # A folder, and what to call it.
        self._said: list[RenderableType] = []
        self._log: TextIO | None = None
        self._last_status = time.monotonic()
        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[detail]}", markup=False),
            console=self._console,
            transient=True,
        )
        self._task = self._bar.add_task("", total=1, detail="")

    @contextlib.contextmanager
    def logging_to(self, path: Path) -> Iterator[None]:
        """The file also gets what was said before."""
        with path.open("a", buffering=1, encoding="utf-8", errors="replace") as self._log:
            for message in self._said:
                self.log(message)
            try:
                yield
            finally:
                self._log, self._said = None, []

    def log(self, message: RenderableType) -> None:
        if self._log is None:
            self._said.append(message)
        elif isinstance(message, str):
            print(time.strftime("%Y-%m-%d %H:%M:%S"), message, file=self._log)
        else:
            Console(file=self._log, width=100, force_terminal=False).print(message)

    def say(self, message: RenderableType) -> None:
        message = message.replace(*self.renamed) if isinstance(message, str) else message
        one_line = isinstance(message, str) and not self._console.is_terminal
        self._console.print(message, soft_wrap=one_line)
        self.log(message)

    def say_whole(self, table: Table) -> None:
        """A table that is too wide overflows, so that no figure is cut short."""
        table.width = self._console.measure(table, options=self._console.options.update_width(999))[
            1
        ]
        self._console.print(table, crop=False)
        self.log(table)

    def status(self, title: str, share: float, detail: str = "") -> None:
        if self._console.is_interactive:
            self._bar.update(self._task, description=title, completed=share, detail=detail)
            self._bar.start()
        if time.monotonic() - self._last_status >= PLAIN_LINE_SECONDS:
            self._last_status = time.monotonic()
            tell = self.log if self._console.is_interactive else self.say
            tell(f"{title} {share:.0%} {detail}".strip())

    def clear_status(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
