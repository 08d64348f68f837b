"""Shows on stderr how far a slow command has come: as a bar on a terminal, and as a few lines in a log.

A quick command shows nothing, and does not import the library that draws the bar.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import IO

BYTES = "byte"
_SECONDS_BEFORE_BAR, _SECONDS_BETWEEN_DRAWINGS = 1.0, 0.2
_SECONDS_BEFORE_LINE, _MOST_SECONDS_BETWEEN_LINES = 2.0, 60.0
_SECONDS_BEFORE_UNCOUNTED_LINE = 5.0  # so that bad input still gets just one line on a slow machine
_WIPE_LINE = b"\r\x1b[2K"

_tasks: list["Task"] = []  # those under way, the innermost last
_drawing = threading.Lock()


@dataclass(slots=True)
class Task:
    label: str
    total: int | None
    unit: str
    done: int = 0
    note: str = ""
    started: float = field(default_factory=monotonic)

    def advance(self, steps: int = 1) -> None:
        self.done += steps

    def reach(self, done: int) -> None:
        self.done = done

    def report(self, note: str) -> None:
        """One step, with a result that a log should have however soon it comes."""
        self.done, self.note = self.done + 1, note
        if not _is_terminal():
            _log(self)

    def __str__(self) -> str:
        parts = self._count(), f"{monotonic() - self.started:.0f} s", self.note
        return f"{self.label}: {', '.join(filter(None, parts))}"

    def _count(self) -> str:
        if self.unit == BYTES and self.total:
            return f"{min(self.done / self.total, 1):.0%} of {self.total / 1e6:,.0f} MB"
        if self.unit == BYTES:
            return f"{self.done / 1e6:,.0f} MB" if self.done else ""
        if self.total:
            return f"{self.unit} {self.done:,}/{self.total:,}".lstrip()
        return f"{self.unit} {self.done:,}".lstrip() if self.done else ""


@contextmanager
def progress(label: str, total: int | None = None, unit: str = "") -> Iterator[Task]:
    """Counting is optional: the seconds run by themselves. Print results only after the block.

    Of nested blocks the innermost is shown, as soon as the outermost has proved slow.
    """
    task, finished = Task(label, total, unit), threading.Event()
    display = threading.Thread(target=_show, args=(task, finished), daemon=True)
    _tasks.append(task)
    if len(_tasks) == 1:
        display.start()
    try:
        yield task
    finally:
        finished.set()
        if display.ident:
            display.join()
        _tasks[:] = [other for other in _tasks if other is not task]


@contextmanager
def bar_aside(output: IO[bytes]) -> Iterator[None]:
    """For writing whole lines while work goes on. They may be for the same screen, or for a pager on it."""
    with _drawing:
        if _is_terminal() and output.isatty():
            output.write(_WIPE_LINE)
        yield
        output.flush()


def _is_terminal() -> bool:
    return sys.stderr.isatty() and os.environ.get("TERM") != "dumb"


def _show(outermost: Task, finished: threading.Event) -> None:
    with suppress(OSError):  # a closed terminal must not end the work
        if not _is_terminal():
            _write_lines(outermost, finished)
        elif not finished.wait(_SECONDS_BEFORE_BAR):
            _draw_bar(finished)


def _log(task: Task) -> None:
    with _drawing:
        sys.stderr.write(f"{task}\n")


def _write_lines(outermost: Task, finished: threading.Event) -> None:
    """Ever more rarely, so that an hour's work takes some sixty."""
    pause = _SECONDS_BEFORE_LINE
    while not finished.wait(pause):
        task, seconds = _tasks[-1], monotonic() - outermost.started
        if task.done or seconds >= _SECONDS_BEFORE_UNCOUNTED_LINE:
            _log(task)
            pause = min(max(seconds, pause), _MOST_SECONDS_BETWEEN_LINES)


def _draw_bar(finished: threading.Event) -> None:
    with _drawing:
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        # What the command prints to stderr meanwhile appears above the bar.
        console = Console(stderr=True, soft_wrap=True)
        live = Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False)
        live.start()
    try:
        while not finished.is_set():
            with _drawing:
                task, line = _tasks[-1], Table.grid(padding=(0, 1))
                bar = ProgressBar(task.total or None, task.done, width=20)
                line.add_row(bar, Text(str(task), no_wrap=True, overflow="ellipsis"))
                live.update(line, refresh=True)
            finished.wait(_SECONDS_BETWEEN_DRAWINGS)
    finally:
        live.stop()


def _leave_to_parent() -> None:
    sys.stderr = getattr(sys.stderr, "rich_proxied_file", sys.stderr)
    _drawing.release()


# A worker that was forked in the middle of a drawing would inherit locks that nobody releases.
os.register_at_fork(
    before=_drawing.acquire, after_in_parent=_drawing.release, after_in_child=_leave_to_parent
)
