"""Knows a connection's protocol by its content, and cuts its stream into frames, however split or joined."""

from typing import Annotated

from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import Bytes, Int16, Int64
from feature_extractor.compiled.octets import copy_bytes
from feature_extractor.decode.packet import TCP
from feature_extractor.flows.flow import ORIGINATOR, RESPONDER, Flow
from feature_extractor.protocols import dispatch, spools
from feature_extractor.protocols.interface import FILLER, IMPOSSIBLE, MISSING
from feature_extractor.protocols.log import Log, flush, report
from feature_extractor.protocols.operation import Anomaly, AppProtocol
from feature_extractor.protocols.session import UNDECIDED, UNREAD
from feature_extractor.protocols.spools import FRAME, HEAD_SIZE

_LOOKS_ON_OTHER_PORTS = 4  # joined in the middle, a connection shows the start of a frame by then
_ALL_PROTOCOLS = -1


class Protocols:
    frames: Annotated[list[Int64], len(AppProtocol) + 1]  # by protocol
    malformed: Annotated[list[Int64], len(AppProtocol) + 1]
    ports: Annotated[list[Int16], 1 << 16]  # a bit for each protocol that is expected there
    first_bytes: Annotated[Bytes, HEAD_SIZE]
    log: Log
    states: dispatch.States


@kernel
def _expected(protocols: Protocols, flow: Flow) -> int:
    """Which end listens is only a guess, unless the connection was seen to open."""
    originator = flow.ends[ORIGINATOR]
    expected = protocols.ports[flow.ends[RESPONDER].port] + 0
    return expected if originator.sent_syn else expected | protocols.ports[originator.port]


@kernel
def expect(protocols: Protocols, flow: Flow) -> None:
    """A hint during a handshake."""
    dispatch.expect(protocols.states, protocols.log, flow, protocols.ports[flow.ends[RESPONDER].port] + 0)


@rare_kernel
def _next_frame(protocols: Protocols, flow: Flow, data: Bytes, start: int, candidates: int) -> int:
    """Where one plainly begins, or the data's end. Devices search so too, so junk must hide no request."""
    for at in range(start, len(data)):
        framing = dispatch.recognise(protocols.states, flow, data[at:], candidates, False)
        if framing > 0 and framing == flow.session.framing:
            return at
    return len(data)


@kernel
def _recognise(protocols: Protocols, flow: Flow, side: int, data: Bytes) -> int:
    expected, framing, is_expected = _expected(protocols, flow), IMPOSSIBLE, False
    for candidates, is_expected in ((expected, True), (_ALL_PROTOCOLS, False)):
        framing = dispatch.recognise(protocols.states, flow, data, candidates, is_expected)
        if framing > 0:
            break
    if framing == IMPOSSIBLE and expected and _next_frame(protocols, flow, data, 1, expected) < len(data):
        framing = flow.session.framing + 0
    if framing > 0:
        for each in range(2):
            joined_late = flow.protocol == TCP and not flow.ends[each].sent_syn
            flow.session.directions[each].adrift = joined_late or not is_expected
        if not flow.ends[1 - side].sent_syn:  # what waits from there is likely the tail of a frame
            spools.release(protocols.log.spools, flow, 1 - side, FRAME)
    return framing


@kernel
def _decide(protocols: Protocols, flow: Flow, side: int, data: Bytes) -> int:
    """Look for the protocol. Returns how many bytes from before `data` are in `first_bytes`, to be read."""
    session, pool = flow.session, protocols.log.spools
    if spools.is_spooling(flow, side, FRAME):
        spool = spools.append(pool, flow, side, FRAME, data, len(data))
        earlier, framing = spool.size - len(data), _recognise(protocols, flow, side, spool.data[: spool.held])
        if framing == MISSING and spool.held < HEAD_SIZE:
            return 0
        if framing > 0:
            copy_bytes(protocols.first_bytes, 0, spool.data[:earlier])
        spools.release(pool, flow, side, FRAME)
        if framing > 0:
            return earlier
    framing = _recognise(protocols, flow, side, data)
    if framing == MISSING and flow.protocol == TCP and len(data) < HEAD_SIZE:
        spools.append(pool, flow, side, FRAME, data, len(data))
    elif framing <= 0:
        session.looks += not _expected(protocols, flow) or flow.turns > _LOOKS_ON_OTHER_PORTS
        if session.looks >= _LOOKS_ON_OTHER_PORTS:
            session.app_protocol = UNREAD
            spools.release_all(pool, flow)
    return 0


@kernel
def _note_malformed(protocols: Protocols, flow: Flow, side: int) -> None:
    if not flow.session.directions[side].adrift:
        protocols.malformed[flow.session.app_protocol] += 1
        report(protocols.log, flow, side, Anomaly.MALFORMED)


@kernel
def _read_frame(protocols: Protocols, flow: Flow, side: int, frame: Bytes, size: int, is_cut: bool) -> None:
    protocols.frames[flow.session.app_protocol] += 1
    if dispatch.read_frame(protocols.states, protocols.log, flow, side, frame, size):
        flow.session.directions[side].adrift = False
    elif len(frame) == size and not is_cut:  # or the fault may be that we saw too little of it
        _note_malformed(protocols, flow, side)


@kernel
def _read_frames(protocols: Protocols, flow: Flow, side: int, data: Bytes, is_cut: bool) -> None:
    direction, pool, at = flow.session.directions[side], protocols.log.spools, 0
    while at + direction.to_skip < len(data):
        at, direction.to_skip = at + direction.to_skip, 0
        head, earlier = data[at:], 0
        if spools.is_spooling(flow, side, FRAME):
            if spools.was_given_up(pool, flow, side, FRAME):  # to keep its tail would cost another its head
                direction.adrift = True
                spools.release(pool, flow, side, FRAME)
                at = _next_frame(protocols, flow, data, at, 1 << flow.session.app_protocol)
                continue
            spool = spools.append(pool, flow, side, FRAME, head, len(head))
            head, earlier = spool.data[: spool.held], spool.size - len(head)
        size = dispatch.frame_size(flow, head)
        is_partial = size == MISSING or len(head) < min(size, HEAD_SIZE)
        if size == IMPOSSIBLE or (is_partial and flow.protocol != TCP and not is_cut):
            _note_malformed(protocols, flow, side)
            spools.release(pool, flow, side, FRAME)
            at = _next_frame(protocols, flow, data, at + (not earlier), 1 << flow.session.app_protocol)
            continue
        if size == MISSING or (is_partial and not is_cut):
            if not earlier:
                spools.append(pool, flow, side, FRAME, head, len(head))
            return
        if size != FILLER:
            _read_frame(protocols, flow, side, head[: min(size, HEAD_SIZE)], size, is_cut)
        spools.release(pool, flow, side, FRAME)
        direction.to_skip = max(size - earlier, int(not earlier))
    direction.to_skip -= len(data) - at


@kernel
def skip(protocols: Protocols, flow: Flow, side: int, size: int) -> None:
    """These bytes were sent, but not captured."""
    direction = flow.session.directions[side]
    direction.adrift |= size > direction.to_skip
    direction.to_skip = max(direction.to_skip - size, 0)
    spools.release(protocols.log.spools, flow, side, FRAME)


@rare_kernel
def read(protocols: Protocols, flow: Flow, side: int, data: Bytes, uncaptured: int) -> None:
    """The next bytes from one side, followed by `uncaptured` more."""
    earlier = 0
    if flow.session.app_protocol == UNDECIDED and len(data):
        earlier = _decide(protocols, flow, side, data)
    if flow.session.app_protocol > UNDECIDED:
        # One call in a loop, so that the decoders are compiled into this function once.
        for is_earlier in range(int(earlier > 0), -1, -1):
            piece = protocols.first_bytes[:earlier] if is_earlier else data
            _read_frames(protocols, flow, side, piece, uncaptured > 0 and not is_earlier)
        protocols.first_bytes[:earlier] = 0
        flush(protocols.log)
    if uncaptured:
        skip(protocols, flow, side, uncaptured)
    if flow.protocol != TCP:
        flow.session.directions[side].to_skip = 0
