"""An exchange: a relation between two hosts, with their addresses taken out."""

from enum import IntEnum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from feature_extractor.decode.packet import ICMP, ICMPV6, UDP
from feature_extractor.protocols.operation import Action
from feature_extractor.relations.tables import DAY, Purpose, Role

Exchanges = NDArray[Any]
Mask = NDArray[np.bool_]

EXCHANGE = np.dtype(
    [
        ("client", np.int8),  # a Party
        ("server", np.int8),
        ("activity", np.int8),
        ("service", np.int32),  # stands for the decoded protocol, or else for the port
        ("size", np.float32),  # bytes in one use, as a level
        ("rhythm", np.float32),  # uses in its busiest quarter of an hour, as a level
        ("volume", np.float32),  # bytes in a day, as a level
        ("refusals", np.float32),  # in a day, as a level
        ("changes", np.float32),  # of this sort by its client in a day, to any host, as a level
        ("repeats", np.bool_),
        ("is_delivered", np.bool_),  # it was answered, or needs no answer
        ("is_routine", np.bool_),  # its site does it with many hosts, or for many
        ("is_lone_meter", np.bool_),  # its client is one of many meters, and the others do not do it
        ("is_search", np.bool_),  # one of its client's many pings and failed attempts
    ]
)
LEVEL_FACTOR = 4  # each level stands for this many times the one below
LEAST_BYTES = 256  # level 0: a request and its answer
_REPEATED_USES, _REPEATED_WINDOWS = 8, 3  # more than a page's or an update check's burst of connections
_NTP = UDP << 16 | 123


class Party(IntEnum):
    """Roles, joined so far that a metering site and a substation can be compared."""

    CONTROLLER = 0
    DEVICE = auto()
    COMPUTER = auto()
    OUTSIDE = auto()


class Activity(IntEnum):
    HOUSEKEEPING = 0  # time, names, pings
    CONNECT = auto()  # to a service that is not decoded
    READ = auto()
    LOGIN = auto()
    # Those below change something.
    WRITE = auto()
    SWITCH = auto()
    RESTART = auto()
    FIRMWARE = auto()
    KEYS = auto()


KINDS = (len(Party), len(Party), len(Activity))  # a kind of exchange is a client, a server and an activity
CLASSES = (len(Party), len(Party), Activity.WRITE + 1)  # a class is a kind, with all changes as one

_PARTIES = {
    Role.HEAD_END: Party.CONTROLLER,
    Role.MASTER: Party.CONTROLLER,
    Role.METER: Party.DEVICE,
    Role.OUTSTATION: Party.DEVICE,
    Role.OUTSIDE: Party.OUTSIDE,
}
_OF_PURPOSE = {
    Purpose.HOUSEKEEPING: Activity.HOUSEKEEPING,
    Purpose.ADDRESSING: Activity.HOUSEKEEPING,
    Purpose.ROUTING: Activity.HOUSEKEEPING,
    Purpose.METERING: Activity.READ,
    Purpose.CONTROL: Activity.READ,
    Purpose.LOGIN: Activity.LOGIN,
}
_OF_ACTION = {
    Action.WRITE: Activity.WRITE,
    Action.INVOKE: Activity.WRITE,
    Action.TARIFF: Activity.WRITE,
    Action.LIMITER: Activity.WRITE,
    Action.CONTROL: Activity.SWITCH,
    Action.DISCONNECT: Activity.SWITCH,
    Action.RECONNECT: Activity.SWITCH,
    Action.RESTART: Activity.RESTART,
    Action.FIRMWARE: Activity.FIRMWARE,
    Action.KEYS: Activity.KEYS,
}
_PARTY_OF_ROLE = np.array([_PARTIES.get(role, Party.COMPUTER) for role in Role], np.int8)
_ACTIVITY_OF_PURPOSE = np.array([_OF_PURPOSE.get(purpose, Activity.CONNECT) for purpose in Purpose], np.int8)
_CHANGE_OF_ACTION = np.array([_OF_ACTION.get(action, 0) for action in Action], np.int8)


def exchanges_of(relations: NDArray[Any], purposes: NDArray[np.int8]) -> Exchanges:
    """What each of a site's relations says by itself. `purposes` says what its protocol or port is for."""
    terms, peak, exchanges = relations["terms"], relations["peak"], np.zeros(len(relations), EXCHANGE)
    exchanges["client"] = _PARTY_OF_ROLE[relations["client_role"]]
    exchanges["server"] = _PARTY_OF_ROLE[relations["server_role"]]
    change = _CHANGE_OF_ACTION[terms["action"]]
    exchanges["activity"] = np.where(change, change, _ACTIVITY_OF_PURPOSE[purposes])
    port = terms["protocol"].astype(np.int32) << 16 | terms["port"]
    exchanges["service"] = np.where(terms["app_protocol"], -terms["app_protocol"], port)
    # The peak is what the baseline has learned. What passes it later is the baseline's to report.
    sizes = peak["bytes"] / peak["uses"].clip(1) / LEAST_BYTES
    exchanges["size"] = level_of(sizes)
    # A group's counts are those of all its hosts together, which say only how large the site is.
    is_pair, days = ~is_group(terms), days_of(relations)
    exchanges["rhythm"] = level_of(is_pair * peak["uses"])
    exchanges["volume"] = level_of(is_pair * sizes * relations["uses"] / days)
    exchanges["refusals"] = level_of(is_pair * relations["refused"] / days)
    exchanges["repeats"] = (relations["uses"] >= _REPEATED_USES) | (relations["worth"] >= _REPEATED_WINDOWS)
    needs_no_answer = (change > 0) | (terms["protocol"] == UDP) & exchanges["repeats"]
    exchanges["is_delivered"] = relations["is_answered"] | needs_no_answer
    return exchanges


def days_of(relations: NDArray[Any]) -> NDArray[np.float64]:
    return ((relations["last_age"] - relations["first_age"]) / DAY).clip(1)


def is_group(terms: NDArray[Any]) -> Mask:
    return (terms["client_group"] | terms["server_group"]) != 0


def level_of(amounts: NDArray[Any]) -> NDArray[np.float32]:
    return np.emath.logn(LEVEL_FACTOR, amounts.clip(1))


def kinds_of(exchanges: Exchanges) -> NDArray[np.intp]:
    return np.ravel_multi_index((exchanges["client"], exchanges["server"], exchanges["activity"]), KINDS)


def classes_of(exchanges: Exchanges) -> NDArray[np.intp]:
    activities = exchanges["activity"].clip(max=Activity.WRITE)
    return np.ravel_multi_index((exchanges["client"], exchanges["server"], activities), CLASSES)


def is_change(exchanges: Exchanges) -> Mask:
    return exchanges["activity"] >= Activity.WRITE


def is_ping(exchanges: Exchanges) -> Mask:
    return np.isin(exchanges["service"] >> 16, (ICMP, ICMPV6))


def crosses_edge(exchanges: Exchanges) -> Mask:
    return (exchanges["client"] == Party.OUTSIDE) | (exchanges["server"] == Party.OUTSIDE)


def is_everyday(exchanges: Exchanges) -> Mask:
    """Housekeeping, or a computer's passing call outside: only its amount can be remarkable."""
    is_call = (exchanges["client"] == Party.COMPUTER) & (exchanges["server"] == Party.OUTSIDE)
    is_passing = (exchanges["activity"] <= Activity.CONNECT) & ~exchanges["repeats"]
    is_housekeeping = exchanges["activity"] == Activity.HOUSEKEEPING
    return (
        is_housekeeping & (~crosses_edge(exchanges) | (exchanges["service"] == _NTP)) | is_call & is_passing
    )


def is_serious(exchanges: Exchanges) -> Mask:
    """It changes or logs in to something, crosses the site's edge, or bypasses a device's controller."""
    client, server, activity = exchanges["client"], exchanges["server"], exchanges["activity"]
    is_between_devices = (client == Party.DEVICE) & (server == Party.DEVICE)
    bypasses_controller = (client == Party.COMPUTER) & (server == Party.DEVICE) & (activity == Activity.READ)
    is_bold = (
        (activity >= Activity.LOGIN) | crosses_edge(exchanges) | is_between_devices | bypasses_controller
    )
    return is_bold & (activity != Activity.HOUSEKEEPING) & ~is_everyday(exchanges)
