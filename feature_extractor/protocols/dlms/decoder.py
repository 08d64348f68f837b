"""Recognises DLMS, finds its frames, and drops those that are echoes or copies."""

from typing import Any

from feature_extractor.compiled.intrinsics import clear, mix
from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import Bytes
from feature_extractor.compiled.octets import i64, u8, u16
from feature_extractor.decode.packet import TCP, UDP
from feature_extractor.flows.flow import Flow
from feature_extractor.protocols.dlms import apdu, hdlc, tags
from feature_extractor.protocols.dlms.association import RECENT_FRAMES, Connection, Dlms, expect_meter
from feature_extractor.protocols.encoding import peek
from feature_extractor.protocols.interface import FILLER, IMPOSSIBLE, MISSING, Decoder
from feature_extractor.protocols.log import Log, digest

WRAPPER, HDLC = 1, 2
_WRAPPER_HEADER = 8
_ALL_STATIONS = 0x7F


@kernel
def frame_size(framing: int, data: Bytes) -> int:
    if framing == HDLC:
        return FILLER if u8(data, 0) == hdlc.FLAG else hdlc.frame_size(data)
    if u8(data, 0) != 0 or peek(data, 1) not in (1, MISSING):
        return IMPOSSIBLE
    return _WRAPPER_HEADER + u16(data, 6) if len(data) >= _WRAPPER_HEADER else MISSING


@kernel
def _recognise_hdlc(data: Bytes, expected: bool) -> int:
    size = hdlc.frame_size(data[1:]) if len(data) > 1 else MISSING
    if size == IMPOSSIBLE or expected:
        return IMPOSSIBLE if size == IMPOSSIBLE else HDLC
    if size == MISSING or len(data) < size + 2:
        return MISSING
    following = peek(data, size + 2)
    is_alone = following in (MISSING, hdlc.FLAG) or following >> 4 == u8(data, 1) >> 4
    return HDLC if u8(data, size + 1) == hdlc.FLAG and is_alone else IMPOSSIBLE


@kernel
def recognise(data: Bytes, expected: bool) -> int:
    """On a metering port the first bytes decide. On any other, it takes a whole frame."""
    if u8(data, 0) == hdlc.FLAG:
        return _recognise_hdlc(data, expected)
    size = frame_size(WRAPPER, data)
    if size == IMPOSSIBLE or expected:
        return IMPOSSIBLE if size == IMPOSSIBLE else WRAPPER
    if len(data) <= _WRAPPER_HEADER:
        return MISSING
    if not (tags.is_apdu_tag(u8(data, _WRAPPER_HEADER)) and u16(data, 2) and u16(data, 4)):
        return IMPOSSIBLE
    if size >= len(data):
        return WRAPPER if size == len(data) else MISSING
    return IMPOSSIBLE if frame_size(WRAPPER, data[size:]) == IMPOSSIBLE else WRAPPER


@kernel
def begin(dlms: Dlms, flow: Flow) -> None:
    clear(dlms.connections[flow.session.slot])


@kernel
def _mark(log: Log, flow: Flow, frame: Bytes) -> int:
    """Over TCP it only has to tell an echo from an answer: by its service, and its tag or checksum."""
    if flow.protocol != TCP or len(frame) < _WRAPPER_HEADER + 8:
        return digest(log.secret, frame)
    return mix(
        log.secret, i64(frame, _WRAPPER_HEADER) + len(frame), i64(frame, len(frame) - 8) + i64(frame, 0)
    )


@kernel
def _is_repeat(connection: Connection, log: Log, flow: Flow, side: int, frame: Bytes) -> bool:
    """A half-duplex converter echoes what it is sent. A datagram may be mirrored, or sent again."""
    recent, this = connection.recent_frames, _mark(log, flow, frame) >> 33 << 1 | side
    if flow.protocol != TCP and recent[0] == this:
        return True
    for place in range(RECENT_FRAMES):
        if recent[place] == this ^ 1:
            return True
    for place in range(RECENT_FRAMES - 1, 0, -1):
        recent[place] = recent[place - 1]
    recent[0] = this
    return False


@kernel
def read_frame(dlms: Dlms, log: Log, flow: Flow, side: int, frame: Bytes, size: int) -> bool:
    message = dlms.message
    if _is_repeat(dlms.connections[flow.session.slot], log, flow, side, frame):
        return True
    message.side = side
    if flow.session.framing == HDLC:
        return hdlc.read(dlms, log, flow, frame, size)
    message.names[side], message.names[1 - side] = u16(frame, 2), u16(frame, 4)
    message.to_all = u16(frame, 4) == _ALL_STATIONS
    return apdu.read(dlms, log, flow, frame[_WRAPPER_HEADER:], size - _WRAPPER_HEADER)


def object_text(row: Any) -> str:
    """A logical name with its attribute or method, or a short name."""
    if row["code"] in (tags.SHORT_READ, tags.SHORT_WRITE, tags.UNCONFIRMED_WRITE):
        return f"0x{row['object']:04X}"
    if row["code"] not in (tags.GET, tags.SET, tags.ACTION):
        return ""
    *name, member = int(row["object"]).to_bytes(7)
    return f"{'.'.join(map(str, name))}:{member}"


def title_text(title: bytes) -> str:
    """The maker's three letters, and the rest in hexadecimal."""
    maker = title[:3]
    return (
        maker.decode() + title[3:].hex().upper()
        if maker.isalpha() and maker.isupper()
        else title.hex().upper()
    )


DECODER = Decoder(
    (4059,), (TCP, UDP), Dlms, recognise, frame_size, read_frame, object_text, title_text, begin, expect_meter
)
