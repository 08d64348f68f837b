"""The associations that run over a connection, and which meter each is with."""

from typing import Annotated

from feature_extractor.compiled.intrinsics import clear, copy, mix, prefetch
from feature_extractor.compiled.jit import kernel, rare_kernel
from feature_extractor.compiled.layout import NONE, SECOND, Bool, Bytes, Int8, Int32, Int64
from feature_extractor.compiled.octets import copy_bytes
from feature_extractor.compiled.table import Cache, CacheSlot, expect, expect_slot, find, find_or_add
from feature_extractor.flows.flow import RESPONDER, Flow
from feature_extractor.flows.table import MAX_FLOWS
from feature_extractor.protocols.log import Log, device_at, device_titled, has_called_in, identify
from feature_extractor.protocols.meters import MAX_METERS, Meter, Meters, meter_key, recall_meter, short
from feature_extractor.protocols.operation import Trait

TITLE_SIZE = 8
RECENT_FRAMES = 4
LARGEST_READ = 512  # sizes above it are not remembered
_MOVES_OF_A_POOL = 3  # fewer may be replaced modems
_WEEK = 7 * 86400 * SECOND
_SET_ASIDE, _SPEAKERS = 1 << 15, 1 << 12


class Association:
    """One logical client's dealings with one logical device, over one connection."""

    key: Int64
    unit: Int64
    meter_key: Int64  # to notice that the meter's slot was given to another
    # The latest of each side: the client's and the meter's under the global key, then under a dedicated one.
    counters: Annotated[list[Int64], 4]
    title: Annotated[Bytes, TITLE_SIZE]  # the meter's
    meter: Int32
    client: Int32
    client_title: Int32  # a digest
    copies: Annotated[list[Int8], 2]  # of each side's latest messages
    client_side: Int8
    invoke_id: Int8  # of the latest request
    strength: Int8  # as proposed
    scheduled: Int8  # the Action of the script that it last gave the disconnect schedule
    ciphered: Bool
    titled: Bool
    saw_opening: Bool
    opening_is_unchecked: Bool  # its counter, until the answer says which meter this is
    opening_is_copy: Bool
    authenticating: Bool  # the next request answers the meter's challenge
    counter_fell: Bool  # the meter's answer will tell a new key from a replay
    may_have_fallen: Bool  # the answer will tell whether this is the same meter
    has_read: Bool
    has_read_clock: Bool  # with the latest request
    lists_objects: Bool
    holds_row: Bool


class Connection:
    current: Association
    recent_frames: Annotated[list[Int32], RECENT_FRAMES]  # digests, newest first; the lowest bit is the side
    last_information: Annotated[list[Int32], 2]  # a digest of each side's, to know an HDLC frame sent again


class SetAside(CacheSlot):
    association: Association


class Others(Cache):
    """Associations that wait while another is current on their connection."""

    buckets: Annotated[list[Int32], 2 * _SET_ASIDE]
    slots: Annotated[list[SetAside], _SET_ASIDE]


class Whereabouts(CacheSlot):
    """Kept under a place, to give the title last heard there, and under a title, to give its place."""

    place: Int32
    title: Annotated[Bytes, TITLE_SIZE]


class Directory(Cache):
    buckets: Annotated[list[Int32], 2 * MAX_METERS]
    slots: Annotated[list[Whereabouts], MAX_METERS]


class Speaker(CacheSlot):
    listeners: Int64  # a bit for each, by its digest


class Speakers(Cache):
    """Titles that speak first. One that does so to many hosts is a client's."""

    buckets: Annotated[list[Int32], 2 * _SPEAKERS]
    slots: Annotated[list[Speaker], _SPEAKERS]


class Message:
    """The one being read."""

    side: Int64
    size: Int64
    names: Annotated[list[Int64], 2]  # by side: a wPort, an HDLC address, or an address behind a gateway
    to_all: Bool  # by its address or its key
    is_protected: Bool  # authenticated, though it may be readable


class Dlms:
    message: Message
    last_unit: Int64  # most meters of a fleet go by the same names
    last_client: Int64
    moves: Int64  # of titles from one address to another, with less than a week between them
    last_move: Int64
    read_sizes: Annotated[list[Int8], LARGEST_READ]  # of hidden requests that were answered with values
    connections: Annotated[list[Connection], MAX_FLOWS]
    others: Others
    speakers: Speakers
    directory: Directory
    meters: Meters


@kernel
def current(dlms: Dlms, flow: Flow) -> Association:
    return dlms.connections[flow.session.slot].current


@rare_kernel
def _change_over(others: Others, association: Association, key: int) -> None:
    copy(others.slots[find_or_add(others, association.key)].association, association)
    index = find(others, key)
    if index == NONE:
        clear(association)
    else:
        copy(association, others.slots[index].association)


@kernel
def select(dlms: Dlms, log: Log, flow: Flow, client_side: int) -> Association:
    """Make the message's association the current one."""
    association, names = current(dlms, flow), dlms.message.names
    unit, client = names[1 - client_side], names[client_side] & 0x7FFFFFFF
    key = mix(log.secret, flow.id << 32 | client << 1 | client_side, unit)
    if association.key != key:
        if association.key:
            _change_over(dlms.others, association, key)
        association.key, association.client_side = key, client_side
        association.unit, association.client = unit, client
    return association


@kernel
def _addresses_move(dlms: Dlms, log: Log) -> bool:
    return dlms.moves >= _MOVES_OF_A_POOL and log.now - dlms.last_move < _WEEK


@kernel
def is_anonymous(dlms: Dlms, log: Log, flow: Flow) -> bool:
    """The meter gave no title, and its address is one that others may share, or may have had."""
    association = current(dlms, flow)
    is_shared = has_called_in(flow, association.client_side + 0) or _addresses_move(dlms, log)
    return is_shared and not association.titled


@kernel
def _place(flow: Flow, association: Association) -> int:
    client_side = association.client_side + 0
    end = flow.ends[1 - client_side]
    return device_at(end.address, 0 if has_called_in(flow, client_side) else end.port + 0, association.unit)


@kernel
def _assume_title(directory: Directory, log: Log, association: Association, place: int) -> None:
    """A meter that gives no title is the one last heard at its place, unless that has turned up elsewhere."""
    here = find(directory, mix(log.secret, place, 0))
    if here != NONE:
        title = directory.slots[here].title
        latest = find(directory, mix(log.secret, device_titled(title, association.unit), 1))
        if directory.slots[latest].place == short(place):
            association.titled = copy_bytes(association.title, 0, title) > 0


@rare_kernel
def look_up_meter(dlms: Dlms, log: Log, flow: Flow, association: Association, client: int) -> None:
    dlms.last_unit, dlms.last_client = association.unit, client
    place, directory = _place(flow, association), dlms.directory
    is_dialled = not has_called_in(flow, association.client_side + 0)
    if directory.size and is_dialled and not (association.titled or _addresses_move(dlms, log)):
        _assume_title(directory, log, association, place)
    device = device_titled(association.title, association.unit) if association.titled else place
    association.meter = recall_meter(dlms.meters, log, device, client)
    meter = dlms.meters.slots[association.meter]
    association.meter_key = meter.key
    if association.titled and meter.place != short(place):
        if meter.place and is_dialled:
            dlms.moves = dlms.moves * (log.now - dlms.last_move < _WEEK) + 1
            dlms.last_move = log.now
        meter.place = directory.slots[find_or_add(directory, mix(log.secret, device, 1))].place = short(place)
        if is_dialled:
            here = directory.slots[find_or_add(directory, mix(log.secret, place, 0))]
            copy_bytes(here.title, 0, association.title)


@kernel
def expect_meter(dlms: Dlms, log: Log, flow: Flow) -> None:
    server = flow.ends[RESPONDER]
    key = meter_key(log, device_at(server.address, server.port + 0, dlms.last_unit), dlms.last_client)
    if server.sent_syn:
        expect_slot(dlms.meters, key)
        prefetch(dlms.connections, flow.session.slot + 0)
    else:
        expect(dlms.meters, key)


@kernel
def meter_of(dlms: Dlms, log: Log, flow: Flow) -> Meter:
    """That of the current association."""
    association = current(dlms, flow)
    if association.meter == NONE or dlms.meters.slots[association.meter].key != association.meter_key:
        look_up_meter(dlms, log, flow, association, association.client + 0)
    return dlms.meters.slots[association.meter]


@rare_kernel
def note_title(log: Log, flow: Flow, association: Association, title: Bytes) -> None:
    """The meter says that this is its system title."""
    is_known = association.titled
    for index in range(min(len(title), TITLE_SIZE)):
        is_known &= association.title[index] == title[index]
    if len(title) == TITLE_SIZE and not is_known:
        copy_bytes(association.title, 0, title)
        association.titled, association.meter = True, NONE
        identify(log, flow, 1 - association.client_side, Trait.TITLE, title)
