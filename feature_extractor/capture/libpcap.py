"""The few libpcap calls that live capture and capture filters need."""

import ctypes
from functools import cache, cached_property

from feature_extractor.capture.frames import FrameBatch, add_frame
from feature_extractor.compiled.intrinsics import copy_from_c
from feature_extractor.compiled.jit import Entry
from feature_extractor.compiled.layout import SECOND, Int32, Int64
from feature_extractor.decode.wiring import LINK_TYPES
from feature_extractor.errors import InputError

SNAP_LENGTH = 1 << 17  # offloading merges segments into frames of 64 KiB and a little more
# The kernel fills it in blocks of 256 KiB, and moves on at each timeout: a MiB lasts 0.2 s at most.
KERNEL_BUFFER = 16 << 20
_BLOCK_TIMEOUT_MS = 50
DELIVERY_LAG = 5 * _BLOCK_TIMEOUT_MS * SECOND // 2000  # a part-filled block waits up to two timeouts
_NANOSECONDS = 1
_NETMASK_UNKNOWN = 0xFFFFFFFF
_PERMISSION_DENIED = -8
_SONAMES = ("libpcap.so.1", "libpcap.so.0.8")  # Debian keeps the older name


class InterfaceDown(InputError):
    """The interface is down or absent, which may pass."""


class PacketHeader:
    seconds: Int64
    nanoseconds: Int64
    size: Int32
    wire_size: Int32


class Inbox:
    batch: FrameBatch
    used: Int64
    link_type: Int64


@Entry
def receive_frame(inbox: Inbox, header: PacketHeader, address: int) -> int:
    """libpcap's callback."""
    start, batch = inbox.used, inbox.batch
    copy_from_c(batch.data[start : start + header.size], address)
    ts = header.seconds * SECOND + header.nanoseconds
    add_frame(batch, ts, start, header.size, header.wire_size, inbox.link_type)
    inbox.used += header.size
    return 0


@cache
def library() -> ctypes.CDLL:
    for name in _SONAMES:
        try:
            loaded = ctypes.CDLL(name)
        except OSError:
            continue
        loaded.pcap_create.restype = loaded.pcap_get_required_select_timeout.restype = ctypes.c_void_p
        loaded.pcap_open_offline.restype = ctypes.c_void_p
        loaded.pcap_geterr.restype = loaded.pcap_statustostr.restype = ctypes.c_char_p
        return loaded
    raise InputError("live capture and capture filters need libpcap: install the package libpcap0.8")


def _bad_filter(handle: ctypes.c_void_p, bpf: str) -> InputError:
    return InputError(f"bad capture filter {bpf!r}: {library().pcap_geterr(handle).decode()}")


def compile_filter(handle: ctypes.c_void_p, bpf: str) -> ctypes.Array[ctypes.c_void_p]:
    """A `struct bpf_program` for the handle's link type, to be freed with `pcap_freecode`."""
    program = (ctypes.c_void_p * 2)()
    if library().pcap_compile(handle, program, bpf.encode(), 1, ctypes.c_uint(_NETMASK_UNKNOWN)):
        raise _bad_filter(handle, bpf)
    return program


class Handle:
    """One open interface, which never blocks."""

    def __init__(self, interface: str, bpf: str, buffer_size: int) -> None:
        self._pcap = pcap = library()
        message = ctypes.create_string_buffer(256)
        self._handle = handle = ctypes.c_void_p(pcap.pcap_create(interface.encode(), message))
        if not handle:
            raise InterfaceDown(f"cannot capture on {interface}: {message.value.decode()}")
        pcap.pcap_set_snaplen(handle, SNAP_LENGTH)
        pcap.pcap_set_promisc(handle, 1)
        pcap.pcap_set_buffer_size(handle, buffer_size)
        pcap.pcap_set_timeout(handle, _BLOCK_TIMEOUT_MS)
        pcap.pcap_set_tstamp_precision(handle, _NANOSECONDS)
        try:
            self._activate(interface)
            self._filter(bpf)
        except InputError:
            self.close()
            raise
        pcap.pcap_setnonblock(handle, 1, message)
        self._drops_counted = 0

    def _activate(self, interface: str) -> None:
        status = self._pcap.pcap_activate(self._handle)
        if status == _PERMISSION_DENIED:
            raise InputError(f"no permission to capture on {interface}: it needs root or CAP_NET_RAW")
        if status < 0:
            raise InterfaceDown(
                f"cannot capture on {interface}: {self._pcap.pcap_statustostr(status).decode()}"
            )
        self.link_type: int = self._pcap.pcap_datalink(self._handle)
        if self.link_type not in LINK_TYPES:
            raise InputError(f"cannot capture on {interface}: link type {self.link_type} is not supported")

    def _filter(self, bpf: str) -> None:
        if not bpf:
            return
        program = compile_filter(self._handle, bpf)
        failed = self._pcap.pcap_setfilter(self._handle, program)
        self._pcap.pcap_freecode(program)
        if failed:
            raise _bad_filter(self._handle, bpf)

    @cached_property
    def _callback(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(receive_frame.address)

    def fileno(self) -> int:
        return self._pcap.pcap_get_selectable_fd(self._handle)

    def dispatch(self, most: int, inbox: ctypes.c_void_p) -> int:
        """Move waiting frames to the inbox. Returns their number, or less than 0 if the interface is gone."""
        received = self._pcap.pcap_dispatch(self._handle, most, self._callback, inbox)
        # Asking for a timeout is libpcap's only sign that an interface went down and still exists.
        is_down = received == 0 and self._pcap.pcap_get_required_select_timeout(self._handle)
        return -1 if is_down else received

    def new_drops(self) -> int:
        """Frames that the kernel had no room for since the last call."""
        received_dropped_lost = (ctypes.c_uint * 3)()
        if self._pcap.pcap_stats(self._handle, received_dropped_lost):
            return 0
        before, self._drops_counted = self._drops_counted, received_dropped_lost[1]
        return (self._drops_counted - before) % (1 << 32)

    def close(self) -> None:
        self._pcap.pcap_close(self._handle)
