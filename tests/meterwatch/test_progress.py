"""The progress display, as a terminal and a log receive it."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

from meterwatch import progress as display
from meterwatch.progress import BYTES, Task, progress

SLOW = """
import os, sys
from meterwatch import progress as display
display._SECONDS_BEFORE_BAR = display._SECONDS_BEFORE_LINE = 0.01
with display.progress("Outer"), display.progress("[red]Copying", 4_000_000, display.BYTES) as task:
    task.reach(1_000_000)
    input()
    print("a warning", file=sys.stderr)
    if not os.fork():
        with display._drawing:
            print("from a worker", file=sys.stderr, flush=True)
        os._exit(0)
    os.wait()
print("the result")
"""


def shown_on(screen, stderr):
    """The work lasts until something has been shown of it."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    with subprocess.Popen([sys.executable, "-c", SLOW], **pipes, env=os.environ | {"TERM": "xterm"}) as child:
        os.close(stderr)
        shown = b""
        while b"25%" not in shown:
            shown += (part := os.read(screen, 4096))
            assert part
        assert child.communicate(b"\n", timeout=60)[0] == b"the result\n"
    with os.fdopen(screen, "rb", buffering=0) as file, suppress(OSError):
        while part := file.read(4096):
            shown += part
    return shown.decode()


def test_a_terminal_gets_a_bar_that_is_wiped_at_the_end():
    shown = shown_on(*pty.openpty())
    assert "━" in shown and "[red]Copying: 25% of 4 MB" in shown and "from a worker" in shown
    assert "\x1b[2Ka warning\r\n" in shown and shown.endswith("\x1b[2K")


def test_a_log_gets_plain_lines():
    shown = shown_on(*os.pipe())
    assert re.match(r"\[red\]Copying: 25% of 4 MB, \d+ s\n", shown) and "\x1b" not in shown


def test_quick_work_shows_only_what_it_reports(capsys, monkeypatch):
    monkeypatch.setattr(display, "_SECONDS_BEFORE_LINE", 600)
    with progress("Training", 2, "round") as task:
        task.advance()
        task.report("accuracy 90%")
    assert re.fullmatch(r"Training: round 2/2, \d+ s, accuracy 90%\n", capsys.readouterr().err)


def test_work_of_unknown_size_shows_what_is_done():
    assert str(Task("Reading", 0, BYTES, 12_000_000)).startswith("Reading: 12 MB, ")
    assert str(Task("Exporting", None, "row", 1200)).startswith("Exporting: row 1,200, ")
