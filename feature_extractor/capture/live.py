"""Network interfaces as one stream of frames, which keeps time on a silent link and outlives outages."""

import ctypes
import logging
import math
import select
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feature_extractor.capture.frames import BATCH_BYTES, BATCH_FRAMES
from feature_extractor.capture.libpcap import (
    DELIVERY_LAG,
    KERNEL_BUFFER,
    SNAP_LENGTH,
    Handle,
    Inbox,
    InterfaceDown,
)
from feature_extractor.compiled.jit import ensure_compiled
from feature_extractor.compiled.layout import allocate
from feature_extractor.errors import InputError

log = logging.getLogger(__name__)

MAX_INTERFACES = BATCH_BYTES // SNAP_LENGTH // 2
_TICK_MS = 200
_HOLDING_TICK_MS = 20
_REOPEN_SECONDS = 1.0
_STOP_SECONDS = 1.0  # the most that is spent on frames which came before the stop
_STALL_SECONDS = 0.5  # longer than a quiet agent rests, and a sixth of what the kernel's buffer bridges
MOST_SET_ASIDE = 64 << 20  # bytes: 10 s of 20,000 frames a second, of up to 300 bytes


class _SetAside(NamedTuple):
    frames: NDArray[Any]
    data: NDArray[np.uint8]


class _Tap:
    """One interface, with its share of the batch, and the frames there that are not handed over yet."""

    def __init__(self, name: str, inbox: NDArray[Any], number: int, shares: int) -> None:
        self.name = name
        self.handle: Handle | None = None
        self.held = inbox["batch"]["frames"][0, :0]
        self.complete_until = 0  # no frame older than this is still in the kernel, or set aside
        self.drained = True
        self.backlog: deque[_SetAside] = deque()
        self.backlog_bytes = 0
        self._inbox = inbox
        self._start, self._end = (edge * (BATCH_BYTES // shares) for edge in (number, number + 1))
        self._most_frames = BATCH_FRAMES // shares

    def read(self, handle: Handle) -> bool:
        """Take what waits in the kernel, as far as there is room. False if the interface is gone."""
        now = time.time_ns()
        self.held, received = self._receive(handle, self._inbox)
        self.drained = received <= 0
        self.complete_until = int(self.held["ts"].max(initial=now - DELIVERY_LAG if self.drained else 0))
        return received >= 0

    def set_aside(self, handle: Handle, spare: NDArray[Any]) -> bool:
        """Like `read`, but into the backlog, since the batch is in use. True if more may be waiting."""
        frames, received = self._receive(handle, spare)
        if len(frames):
            data = spare["batch"]["data"][0, self._start : spare["used"][0]].copy()
            self.backlog.append(_SetAside(frames, data))
            self.backlog_bytes += frames.nbytes + data.nbytes
            self.drained = False
        return received > 0

    def read_backlog(self) -> None:
        self.held, data = self.backlog.popleft()
        self.backlog_bytes -= self.held.nbytes + data.nbytes
        self._inbox["batch"]["data"][0, self._start : self._start + len(data)] = data
        self.complete_until = int(self.held["ts"].max())

    def _receive(self, handle: Handle, memory: NDArray[Any]) -> tuple[NDArray[Any], int]:
        """The frames, and what libpcap last answered."""
        inbox, pointer = memory[0], ctypes.c_void_p(memory.ctypes.data)
        batch = inbox["batch"]
        inbox["used"], inbox["link_type"], batch["count"] = self._start, handle.link_type, 0
        count, received = 0, 1
        while received > 0:
            room = min(self._most_frames - count, (self._end - int(inbox["used"])) // SNAP_LENGTH)
            if not room:
                break
            received = handle.dispatch(room, pointer)
            count += max(received, 0)
        return batch["frames"][: batch["count"]].copy(), received

    def hand_over(self, until: int, now: int) -> NDArray[Any]:
        due = (self.held["ts"] <= until) | (self.held["ts"] > now)  # the clock may have been set back
        frames, self.held = self.held.compress(due), self.held.compress(~due)
        return frames


class LiveCapture:
    """Captures until `stop`. With `wait`, an interface that is not up yet is no error.

    The kernel delivers each interface's frames in blocks, so a reply on one could overtake its request on
    another. Frames are therefore held until every interface has caught up with them.

    While the reader is stalled, on a slow disk for example, a thread moves frames from the kernel to a
    backlog. Unlike a larger `buffer_size`, that takes memory only when it is needed.
    """

    def __init__(
        self, interfaces: Sequence[str], bpf: str = "", wait: bool = False, buffer_size: int = KERNEL_BUFFER
    ) -> None:
        names = list(dict.fromkeys(interfaces))
        if not 0 < len(names) <= MAX_INTERFACES:
            raise InputError(f"live capture takes 1 to {MAX_INTERFACES} interfaces, not {len(names)}")
        ensure_compiled()  # or the kernel's buffer would overflow meanwhile
        inbox = allocate(Inbox)
        self.batch = inbox["batch"]
        self.batch["is_live"] = True
        self.kernel_drops = 0
        self._taps = [_Tap(name, inbox, number, len(names)) for number, name in enumerate(names)]
        self._bpf, self._buffer_size, self._readable = bpf, buffer_size, select.poll()
        self._using_taps = threading.Lock()
        self._away_since = math.inf  # when the reader took the batch that it still has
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

    @property
    def has_backlog(self) -> bool:
        return any(tap.backlog for tap in self._taps)

    def stop(self) -> None:
        """End the stream after the frames that have come. Safe in a signal handler or another thread."""
        self._stop = self._stop or (time.time_ns(), time.monotonic() + _STOP_SECONDS)

    def close(self) -> None:
        with self._using_taps:
            for tap in self._taps:
                self._close(tap)

    def fill(self) -> Iterator[None]:
        next_reopen, ended = 0.0, threading.Event()
        threading.Thread(target=self._bridge_stalls, args=[ended], name="capture", daemon=True).start()
        try:
            while not self.batch["ends_capture"]:
                with self._using_taps:
                    if time.monotonic() >= next_reopen:
                        self._reopen()
                        next_reopen = time.monotonic() + _REOPEN_SECONDS
                    self._wait()
                    self._read()
                    self._merge()
                self._away_since = time.monotonic()
                yield
                self._away_since = math.inf
        finally:
            ended.set()
            self.close()

    def _bridge_stalls(self, ended: threading.Event) -> None:
        while not ended.wait(_STALL_SECONDS / 2):
            spare = None
            while time.monotonic() - self._away_since > _STALL_SECONDS and not ended.is_set():
                spare = allocate(Inbox) if spare is None else spare
                if not self._set_aside(spare):
                    ended.wait(_HOLDING_TICK_MS / 1000)

    def _set_aside(self, spare: NDArray[Any]) -> bool:
        """True if more may be waiting. Once the backlog is full, the kernel drops frames, and counts them."""
        with self._using_taps:
            if sum(tap.backlog_bytes for tap in self._taps) >= MOST_SET_ASIDE:
                return False
            has_more = [tap.set_aside(tap.handle, spare) for tap in self._taps if tap.handle]
        return any(has_more)

    def _open_missing(self) -> Iterator[InterfaceDown]:
        for tap in self._taps:
            if tap.handle is None:
                try:
                    tap.handle = Handle(tap.name, self._bpf, self._buffer_size)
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
            elif len(tap.held):
                continue
            elif tap.backlog:
                tap.read_backlog()
            else:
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
