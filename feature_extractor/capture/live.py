"""Network interfaces as one stream of frames, which keeps time on a silent link and outlives outages."""

import ctypes
import logging
import select
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.capture.frames import BATCH_BYTES, BATCH_FRAMES
from feature_extractor.capture.libpcap import DELIVERY_LAG, SNAP_LENGTH, Handle, Inbox, InterfaceDown
from feature_extractor.compiled.jit import ensure_compiled
from feature_extractor.compiled.layout import allocate
from feature_extractor.errors import InputError

log = logging.getLogger(__name__)

MAX_INTERFACES = BATCH_BYTES // SNAP_LENGTH // 2
_TICK_MS = 200
_HOLDING_TICK_MS = 20
_REOPEN_SECONDS = 1.0
_STOP_SECONDS = 1.0  # the most that is spent on frames which came before the stop


class _Tap:
    """One interface, with its share of the batch, and the frames there that are not handed over yet."""

    def __init__(self, name: str, inbox: NDArray[Any], number: int, shares: int) -> None:
        self.name = name
        self.handle: Handle | None = None
        self.held = inbox["batch"]["frames"][0, :0]
        self.complete_until = 0  # no frame older than this is still in the kernel
        self.drained = True
        self._inbox, self._pointer = inbox[0], ctypes.c_void_p(inbox.ctypes.data)
        self._start, self._end = (edge * (BATCH_BYTES // shares) for edge in (number, number + 1))
        self._most_frames = BATCH_FRAMES // shares

    def read(self, handle: Handle) -> bool:
        """Take what waits in the kernel, as far as there is room. False if the interface is gone."""
        inbox, batch = self._inbox, self._inbox["batch"]
        inbox["used"], inbox["link_type"], batch["count"] = self._start, handle.link_type, 0
        now, count, received = time.time_ns(), 0, 1
        while received > 0:
            room = min(self._most_frames - count, (self._end - int(inbox["used"])) // SNAP_LENGTH)
            if not room:
                break
            received = handle.dispatch(room, self._pointer)
            count += max(received, 0)
        self.held, self.drained = batch["frames"][: batch["count"]].copy(), received <= 0
        self.complete_until = int(self.held["ts"].max(initial=now - DELIVERY_LAG if self.drained else 0))
        return received >= 0

    def hand_over(self, until: int, now: int) -> NDArray[Any]:
        due = (self.held["ts"] <= until) | (self.held["ts"] > now)  # the clock may have been set back
        frames, self.held = self.held.compress(due), self.held.compress(~due)
        return frames


class LiveCapture:
    """Captures until `stop`. With `wait`, an interface that is not up yet is no error.

    The kernel delivers each interface's frames in blocks, so a reply on one could overtake its request on
    another. Frames are therefore held until every interface has caught up with them.
    """

    def __init__(self, interfaces: Sequence[str], bpf: str = "", wait: bool = False) -> None:
        names = list(dict.fromkeys(interfaces))
        if not 0 < len(names) <= MAX_INTERFACES:
            raise InputError(f"live capture takes 1 to {MAX_INTERFACES} interfaces, not {len(names)}")
        ensure_compiled()  # or the kernel's buffer would overflow meanwhile
        inbox = allocate(Inbox)
        self.batch = inbox["batch"]
        self.batch["is_live"] = True
        self.kernel_drops = 0
        self._taps = [_Tap(name, inbox, number, len(names)) for number, name in enumerate(names)]
        self._bpf, self._readable = bpf, select.poll()
        self._stop: tuple[int, float] | None = None
        try:
            for error in self._open_missing():
                if not wait:
                    raise error
                log.warning("%s; waiting for it", error)
        except InputError:
            self.close()
            raise

    @property
    def interfaces_down(self) -> set[str]:
        return {tap.name for tap in self._taps if tap.handle is None}

    def stop(self) -> None:
        """End the stream after the frames that have come. Safe in a signal handler or another thread."""
        self._stop = self._stop or (time.time_ns(), time.monotonic() + _STOP_SECONDS)

    def close(self) -> None:
        for tap in self._taps:
            self._close(tap)

    def fill(self) -> Iterator[None]:
        next_reopen = 0.0
        try:
            while not self.batch["ends_capture"]:
                if time.monotonic() >= next_reopen:
                    self._reopen()
                    next_reopen = time.monotonic() + _REOPEN_SECONDS
                self._wait()
                self._read()
                self._merge()
                yield
        finally:
            self.close()

    def _open_missing(self) -> Iterator[InterfaceDown]:
        for tap in self._taps:
            if tap.handle is None:
                try:
                    tap.handle = Handle(tap.name, self._bpf)
                except InterfaceDown as error:
                    yield error
                else:
                    self._readable.register(tap.handle, select.POLLIN)
                    log.info("capturing on %s", tap.name)

    def _reopen(self) -> None:
        for error in self._open_missing():
            log.debug("%s", error)

    def _close(self, tap: _Tap) -> None:
        if tap.handle:
            self._readable.unregister(tap.handle)
            tap.handle.close()
            tap.handle = None

    def _wait(self) -> None:
        if any(not tap.drained and not len(tap.held) for tap in self._taps):
            return
        if self._stop or any(len(tap.held) for tap in self._taps):
            time.sleep(_HOLDING_TICK_MS / 1000)
        else:
            self._readable.poll(_TICK_MS)

    def _read(self) -> None:
        for tap in self._taps:
            if tap.handle is None:
                tap.complete_until = time.time_ns() - DELIVERY_LAG
            elif not len(tap.held):
                is_there = tap.read(tap.handle)
                self.kernel_drops += tap.handle.new_drops()
                if not is_there:
                    log.warning("%s is down or gone; waiting for it", tap.name)
                    self._close(tap)

    def _merge(self) -> None:
        batch, now, stop = self.batch[0], time.time_ns(), self._stop
        until = min(tap.complete_until for tap in self._taps)
        batch["ends_capture"] = ends = stop is not None and (until >= stop[0] or time.monotonic() >= stop[1])
        frames = np.concatenate([tap.hand_over(now if ends else until, now) for tap in self._taps])
        batch["frames"][: len(frames)] = frames.take(frames["ts"].argsort(kind="stable"))
        batch["count"], batch["taken"], batch["idle_until"] = len(frames), 0, until
