"""What DLMS and C12.22 remember of each meter from one connection to the next, and the census of them."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from feature_extractor.compiled.intrinsics import mix, prefetch
from feature_extractor.compiled.jit import kernel
from feature_extractor.compiled.layout import NONE, SECOND, Bool, Int8, Int16, Int32, Int64
from feature_extractor.compiled.table import Cache, CacheSlot, admit, find, find_or_add
from feature_extractor.protocols.log import Log
from feature_extractor.protocols.operation import Strength

MAX_METERS = 1 << 18  # 100,000 meters with two clients each, and room to spare
NAMED_OBJECTS = 8
_MESSAGES_REMEMBERED = 1 << 18
_MOST = 30_000  # a session's counts are 16 bits wide
_FIRST_POLL_SECONDS = 30  # a poll's requests follow each other within this, on the slowest links
_COUNTED_FOR_SECONDS = 7 * 86400


class Meter(CacheSlot):
    """A meter as one logical client knows it. Times are seconds by the sensor's clock, plus one."""

    strength: Int8
    ciphered: Bool
    may_have_new_key: Bool
    device: Int64
    counters: Annotated[list[Int64], 2]  # under the global key: the client's, then the meter's; each plus one
    heard: Int32
    first_polled: Int32
    place: Int32  # a digest of where it last answered
    client_title: Int32  # a digest
    client_address: Int32  # a digest of where the latest counter came from
    counted: Annotated[list[Int32], 2]  # when each of the counters was last seen
    base_names: Annotated[list[Int16], NAMED_OBJECTS]  # DLMS short names, if the object list was seen


class Meters(Cache):
    buckets: Annotated[list[Int32], 2 * MAX_METERS]
    slots: Annotated[list[Meter], MAX_METERS]
    messages: Annotated[list[Int32], _MESSAGES_REMEMBERED]  # digests, to know an exact copy
    latest_message: Int64  # it joins them with the next, by when its place has been fetched


class Census(NamedTuple):
    meters: int
    weakly_authenticated: int  # they take a password in clear, or were never seen to ask for anything


@kernel
def one_more(count: int) -> int:
    return min(count + 1, _MOST)


@kernel
def short(digest: int) -> int:
    """A digest that fits 32 bits, and is never 0."""
    return digest >> 33 | 1


@kernel
def meter_key(log: Log, device: int, client: int) -> int:
    return mix(log.secret, device, client)


@kernel
def recall_meter(meters: Meters, log: Log, device: int, client: int) -> int:
    """Being asked for does not secure a place in a full table. Only answering does."""
    key = meter_key(log, device, client)
    index = find(meters, key)
    if index == NONE:
        index = admit(meters, key)
        meters.slots[index].device = device
    return index


@kernel
def was_seen(meters: Meters, message: int) -> bool:
    return message == meters.latest_message or meters.messages[message % _MESSAGES_REMEMBERED] == short(
        message
    )


@kernel
def remember(meters: Meters, message: int) -> None:
    meters.messages[meters.latest_message % _MESSAGES_REMEMBERED] = short(meters.latest_message)
    meters.latest_message = message
    prefetch(meters.messages, message % _MESSAGES_REMEMBERED)


@kernel
def hear(meters: Meters, meter: Meter, log: Log) -> None:
    if not meter.found_again:
        find_or_add(meters, meter.key)
    meter.heard = log.now // SECOND + 1


@kernel
def note_poll(meter: Meter, log: Log) -> None:
    meter.first_polled = meter.first_polled or log.now // SECOND + 1


@kernel
def is_in_first_poll(meter: Meter, log: Log) -> bool:
    return not meter.first_polled or log.now // SECOND - meter.first_polled < _FIRST_POLL_SECONDS


@kernel
def accept_terms(meter: Meter, strength: int, ciphered: bool) -> bool:
    """The meter has agreed to these. True if they are weaker than last time."""
    is_weaker = strength < meter.strength or (meter.ciphered and not ciphered)
    meter.strength, meter.ciphered = strength, ciphered
    return is_weaker


def take_census(meters: NDArray[Any], clock: int) -> Census:
    heard = meters[meters["heard"] > max(clock // SECOND - _COUNTED_FOR_SECONDS, 0)]
    devices, strength, in_clear = heard["device"], heard["strength"], ~heard["ciphered"]
    protected = devices[~in_clear | (strength > Strength.PASSWORD)]
    open_to_all = np.setdiff1d(devices[in_clear & (strength == Strength.NONE)], protected)
    weak = np.union1d(devices[in_clear & (strength == Strength.PASSWORD)], open_to_all)
    return Census(len(np.unique(devices)), len(weak))
