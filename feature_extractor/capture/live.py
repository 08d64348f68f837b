"""Network interfaces as one stream of frames, which keeps time on a silent link and outlives outages."""

import ctypes
import logging
import select
import time
from collections.abc import Iterator, Sequence

from feature_extractor.capture.frames import BATCH_BYTES, BATCH_FRAMES
from feature_extractor.capture.libpcap import SNAP_LENGTH, Handle, Inbox, InterfaceDown
from feature_extractor.compiled.layout import SECOND, allocate

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.2
_REOPEN_SECONDS = 1.0
_DELIVERY_LAG = SECOND // 5  # the kernel hands over a part-filled block only after a timeout or two


class LiveCapture:
    """Captures until `stop`. With `wait`, an interface that is not up yet is no error."""

    def __init__(self, interfaces: Sequence[str], bpf: str = "", wait: bool = False) -> None:
        self._inbox = allocate(Inbox)
        self.batch = self._inbox["batch"]
        self.batch["is_live"] = True
        self.kernel_drops = 0
        self.interfaces_down = set(interfaces)
        self._bpf, self._stopping = bpf, False
        self._handles: dict[str, Handle] = {}
        for error in self._open_missing():
            if not wait:
                self.close()
                raise error
            log.warning("%s; waiting for it", error)

    def stop(self) -> None:
        """End the stream. Safe to call from a signal handler or another thread."""
        self._stopping = True

    def close(self) -> None:
        while self._handles:
            self._handles.popitem()[1].close()

    def fill(self) -> Iterator[None]:
        next_reopen, drained = 0.0, True
        try:
            while not self.batch["ends_capture"]:
                if self.interfaces_down and time.monotonic() >= next_reopen:
                    self._open_missing()
                    next_reopen = time.monotonic() + _REOPEN_SECONDS
                stopping = self._stopping
                if drained:
                    select.select(list(self._handles.values()), [], [], _TICK_SECONDS)
                now = time.time_ns()
                drained = self._collect()
                self.batch["idle_until"] = now - _DELIVERY_LAG if drained else 0
                self.batch["ends_capture"] = stopping
                yield
        finally:
            self.close()

    def _open_missing(self) -> list[InterfaceDown]:
        errors = []
        for interface in sorted(self.interfaces_down):
            try:
                self._handles[interface] = Handle(interface, self._bpf)
            except InterfaceDown as error:
                errors.append(error)
            else:
                self.interfaces_down.remove(interface)
                log.info("capturing on %s", interface)
        return errors

    def _collect(self) -> bool:
        """Fill the batch from each interface in turn, and say whether that emptied them all."""
        inbox, batch, pointer = self._inbox[0], self.batch[0], ctypes.c_void_p(self._inbox.ctypes.data)
        inbox["used"] = batch["count"] = batch["taken"] = 0
        waiting = list(self._handles)
        while waiting:
            room = min(BATCH_FRAMES - int(batch["count"]), (BATCH_BYTES - int(inbox["used"])) // SNAP_LENGTH)
            if not room:
                break
            interface = waiting.pop(0)
            handle = self._handles[interface]
            inbox["link_type"] = handle.link_type
            received = handle.dispatch(room, pointer)
            if received == room:
                waiting.append(interface)
            elif received < 0:
                log.warning("%s is gone; waiting for it", interface)
                self.kernel_drops += handle.new_drops()
                self._handles.pop(interface).close()
                self.interfaces_down.add(interface)
        self.kernel_drops += sum(handle.new_drops() for handle in self._handles.values())
        if len(self._handles) > 1:
            frames = batch["frames"][: batch["count"]]
            frames[:] = frames[frames["ts"].argsort(kind="stable")]
        return not waiting
