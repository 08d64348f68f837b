"""The readable envelope of a ciphered DLMS APDU: who sent it, under which key, and how long it is."""

from feature_extractor.compiled.intrinsics import mix
from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, Bytes
from feature_extractor.compiled.table import expect, find_or_add
from feature_extractor.flows.flow import Flow
from feature_extractor.protocols.dlms import counters, hidden, requests, tags
from feature_extractor.protocols.dlms.association import (
    Association,
    Dlms,
    look_up_meter,
    meter_of,
    note_title,
    select,
)
from feature_extractor.protocols.dlms.counters import CLIENT, DEDICATED, METER, SECURITY_HEADER
from feature_extractor.protocols.dlms.requests import NO_INVOKE_ID
from feature_extractor.protocols.dlms.tags import EITHER, REQUEST, RESPONSE
from feature_extractor.protocols.encoding import Span, length, peek
from feature_extractor.protocols.log import Log, ask, digest, request_key, row_at, waiting
from feature_extractor.protocols.meters import hear, short
from feature_extractor.protocols.operation import Action

MALFORMED, NOTHING_READABLE = (-1, 0), (0, 0)
_AUTHENTICATED, _ENCRYPTED, _BROADCAST_KEY = 0x10, 0x20, 0x40
_TAG_SIZE = 12
_IDENTIFIED_KEY = 0
_ALL_LISTENERS = -1
_LISTENERS_OF_A_CLIENT = 8  # a meter pushes to a few hosts at most


@kernel
def after_strings(apdu: Bytes, at: int, count: int) -> int:
    for _ in range(count):
        size, at = length(apdu, at)
        at += size if size >= 0 else len(apdu)
    return at


@kernel
def _general_header(apdu: Bytes) -> tuple[Span, int, bool]:
    """The sender's title, where the ciphered content's length stands, and whether the key is short-lived."""
    tag = peek(apdu, 0)
    title_at = after_strings(apdu, 1, int(tag == tags.GENERAL))  # after a transaction id
    at = after_strings(apdu, title_at, 1)
    title = length(apdu, title_at)[1], at
    if tag != tags.GENERAL:
        return title, at, tag == tags.GENERAL_DEDICATED
    at = after_strings(apdu, at, 3)  # the recipient's title, a time, and other information
    if peek(apdu, at) <= 0:
        return title, at + 1, False
    choice = peek(apdu, at + 1)
    if choice == _IDENTIFIED_KEY:
        return title, at + 3, False
    # A wrapped key has a one-byte id, and an agreed key has parameters. The key's own data follows.
    return title, after_strings(apdu, at + 3, 1) if choice == 1 else after_strings(apdu, at + 2, 2), True


@kernel
def note_client_title(dlms: Dlms, log: Log, association: Association, title: Bytes) -> None:
    key = digest(log.secret, title)
    if len(title) and association.client_title != short(key):
        association.client_title = short(key)
        dlms.speakers.slots[find_or_add(dlms.speakers, key)].listeners = _ALL_LISTENERS


@kernel
def _is_client(dlms: Dlms, log: Log, flow: Flow, title: Bytes) -> bool:
    listener = flow.ends[1 - dlms.message.side].address
    if dlms.message.to_all or not len(title):
        return dlms.message.to_all
    speaker = dlms.speakers.slots[find_or_add(dlms.speakers, digest(log.secret, title))]
    speaker.listeners |= 1 << mix(1, listener.low, dlms.message.names[1 - dlms.message.side]) % 64
    listeners = 0
    for bit in range(64):
        listeners += speaker.listeners >> bit & 1
    return listeners >= _LISTENERS_OF_A_CLIENT


@kernel
def _first_words_key(dlms: Dlms, log: Log, flow: Flow, side: int) -> int:
    names = dlms.message.names
    return request_key(log, flow, mix(log.secret, names[side] << 1 | side, names[1 - side]))


@rare_kernel
def _guess_role(dlms: Dlms, log: Log, flow: Flow, title: Bytes, size: int) -> int:
    """With no association to go by, the first speaker is a meter that pushes, until the other end answers."""
    side = dlms.message.side
    if _is_client(dlms, log, flow, title):
        return REQUEST
    first_words = waiting(log, _first_words_key(dlms, log, flow, 1 - side))
    if first_words != NONE:
        if not hidden.could_answer(row_at(log, first_words).object, size):
            return REQUEST  # the first words were a push, or an answer in a connection that was already open
        pusher = select(dlms, log, flow, side)
        meter_of(dlms, log, flow).heard = 0
        if pusher.titled:
            dlms.speakers.slots[
                find_or_add(dlms.speakers, digest(log.secret, pusher.title))
            ].listeners = _ALL_LISTENERS
        return RESPONSE
    association, receiver = select(dlms, log, flow, 1 - side), flow.ends[1 - side].address
    note_title(log, flow, association, title)
    # If it is a client after all, it may keep a counter for each meter.
    look_up_meter(dlms, log, flow, association, mix(1, receiver.low, association.client + 0))
    key = _first_words_key(dlms, log, flow, side)
    row = ask(log, flow, side, key, Action.OTHER, dlms.message.size)
    row.code, row.object, row.hidden, row.ciphered = tags.ANY_SERVICE, size, True, True
    log.requests.slots[waiting(log, key)].provisional = True
    return EITHER


@kernel
def _general_role(dlms: Dlms, log: Log, flow: Flow, title: Bytes, inner_tag: int, size: int) -> int:
    """EITHER if it is still unknown who speaks."""
    if tags.is_apdu_tag(inner_tag):
        return tags.ROLE_OF[inner_tag]
    if flow.session.knows_client:
        return REQUEST if dlms.message.side == flow.session.client else RESPONSE
    return _guess_role(dlms, log, flow, title, size)


@kernel
def read(dlms: Dlms, log: Log, flow: Flow, apdu: Bytes, size: int) -> Span:
    """Where the service lies if it is only authenticated, or else NOTHING_READABLE or MALFORMED."""
    tag, session, side = peek(apdu, 0), flow.session, dlms.message.side
    role, title, at, is_dedicated = tags.ROLE_OF[tag], apdu[:0], 1, tags.IS_DEDICATED[tag]
    if role == EITHER:
        (start, end), at, is_dedicated = _general_header(apdu)
        title = apdu[start:end]
    declared, at = length(apdu, at)
    if declared <= SECURITY_HEADER or at + declared > size or at + SECURITY_HEADER > len(apdu):
        return MALFORMED
    protected, control = apdu[at : at + declared], peek(apdu, at)
    plain_size = max(declared - SECURITY_HEADER - (_TAG_SIZE if control & _AUTHENTICATED else 0), 0)
    inner_tag = -1 if control & _ENCRYPTED else peek(protected, SECURITY_HEADER)
    dlms.message.to_all |= control & _BROADCAST_KEY != 0
    had_client = session.knows_client
    if role == EITHER:
        role = _general_role(dlms, log, flow, title, inner_tag, plain_size)
    association = select(dlms, log, flow, side if role == REQUEST else 1 - side)
    latest_request = requests.key_of(log, association, NO_INVOKE_ID, 0)
    expect(log.requests, latest_request)
    if role != EITHER:
        session.client, session.knows_client = association.client_side, True
    if len(title) and role == REQUEST:
        note_client_title(dlms, log, association, title)
    elif len(title):
        note_title(log, flow, association, title)
    which = (CLIENT if role == REQUEST else METER) + DEDICATED * is_dedicated
    if not (control & _BROADCAST_KEY or counters.follow(dlms, log, flow, which, protected)):
        return NOTHING_READABLE
    if role != REQUEST:
        meter = meter_of(dlms, log, flow)
        meter.ciphered = True
        if role != RESPONSE or len(title):
            hear(dlms.meters, meter, log)
    if not control & _ENCRYPTED:
        return at + SECURITY_HEADER, at + SECURITY_HEADER + plain_size
    if role == REQUEST:
        hidden.read_request(dlms, log, flow, tags.SERVICE_OF[tag], plain_size)
    elif role == RESPONSE:
        key = latest_request if had_client else _first_words_key(dlms, log, flow, 1 - side)
        hidden.read_response(dlms, log, flow, key, plain_size)
    return NOTHING_READABLE
