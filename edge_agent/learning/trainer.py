"""Starts, pauses and ends the training process."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec

import psutil

from edge_agent.learning.training_process import Job, Result
from feature_extractor.errors import InputError

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_FREES_AT_ONCE = {
    "MALLOC_MMAP_THRESHOLD_": str(256 << 10)
}  # or glibc keeps 30 MB of arrays that are done with


def has_torch() -> bool:
    return find_spec("torch") is not None


class Trainer:
    def __init__(self, job: Job, niceness: int) -> None:
        self.paused = False
        self._cpu_seconds = 0.0
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "edge_agent.learning.training_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | _ONE_THREAD | _FREES_AT_ONCE,
            process_group=0,  # Ctrl-C is for the agent, which then ends it
        )
        with suppress(OSError):  # we may be nicer than that already
            os.setpriority(os.PRIO_PROCESS, self._process.pid, niceness)
        self._exchange = threading.Thread(target=self._communicate, args=(job.to_bytes(),), daemon=True)
        self._exchange.start()

    @property
    def cpu_seconds(self) -> float:
        if self._process.returncode is None:
            with suppress(psutil.NoSuchProcess):
                self._cpu_seconds = sum(psutil.Process(self._process.pid).cpu_times()[:2])
        return self._cpu_seconds

    def pause(self, paused: bool) -> None:
        if paused != self.paused:
            self._process.send_signal(signal.SIGSTOP if paused else signal.SIGCONT)
            self.paused = paused

    def result(self) -> Result | None:
        """None while it is at work. InputError if it failed."""
        if self._exchange.is_alive():
            return None
        if (code := self._process.returncode) < 0:
            raise InputError(f"the trainer was killed by {signal.Signals(-code).name}")
        if code:
            last_line = self._errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise InputError(f"the trainer failed: {last_line}")
        return Result.from_bytes(self._output)

    def cancel(self) -> None:
        self._process.kill()
        self._exchange.join()

    def _communicate(self, job: bytes) -> None:
        self._output, self._errors = self._process.communicate(job)
