"""The kinds of incident that the baseline raises, and how much a departure from it matters."""

from enum import Enum, StrEnum, auto
from typing import NamedTuple

from edge_agent.detection.baseline.news import Load
from feature_extractor.records.addresses import Words
from federation.protocol.incident import Severity
from federation.protocol.techniques import Technique

SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high", "critical")
_RANKS = {severity: place for place, severity in enumerate((None, *SEVERITIES), -1)}


def rank(severity: Severity | None) -> int:
    return _RANKS[severity]


class Kind(StrEnum):
    FIRST_CHANGE = "first-change"
    DEVICE_LOGIN = "device-login"
    DEVICE_TURNED_CLIENT = "device-turned-client"
    OUTSIDE_CALLS = "outside-calls"
    OUTSIDE_ACCESS = "outside-access"
    WATCH_LIST = "watch-list"
    UNUSUAL_VOLUME = "unusual-volume"
    UNUSUAL_RATE = "unusual-rate"
    NEW_PAIR = "new-pair"
    NEW_SERVICE = "new-service"
    NEW_TALKER = "new-talker"
    SILENT_METERS = "silent-meters"
    BINDING_CHANGED = "binding-changed"
    ROGUE_DHCP = "rogue-dhcp"
    ROGUE_ROUTER = "rogue-router"


TECHNIQUES = {
    Kind.FIRST_CHANGE: Technique.COMMAND_MESSAGE,
    Kind.DEVICE_LOGIN: Technique.REMOTE_SERVICES,
    Kind.DEVICE_TURNED_CLIENT: Technique.ROGUE_MASTER,
    Kind.OUTSIDE_CALLS: Technique.APPLICATION_LAYER_PROTOCOL,
    Kind.OUTSIDE_ACCESS: Technique.EXTERNAL_REMOTE_SERVICES,
    Kind.WATCH_LIST: Technique.APPLICATION_LAYER_PROTOCOL,
    Kind.UNUSUAL_VOLUME: Technique.EXFILTRATION,
    Kind.UNUSUAL_RATE: Technique.AUTOMATED_COLLECTION,
    Kind.NEW_PAIR: Technique.REMOTE_SERVICES,
    Kind.NEW_SERVICE: Technique.NON_STANDARD_PORT,
    Kind.NEW_TALKER: Technique.HARDWARE_ADDITIONS,
    Kind.SILENT_METERS: Technique.DENIAL_OF_VIEW,
    Kind.BINDING_CHANGED: Technique.ARP_POISONING,
    Kind.ROGUE_DHCP: Technique.DHCP_SPOOFING,
    Kind.ROGUE_ROUTER: Technique.ADVERSARY_IN_THE_MIDDLE,
}


class Trigger(Enum):
    """What makes a concern graver than it was at first sight."""

    REPEATS = auto()  # it is done again and again, or much is sent
    SPREADS = auto()  # it is tried on several hosts or ports
    OUTPACES = auto()  # it passes the concern's `limit`


class Concern(NamedTuple):
    kind: Kind
    severity: Severity | None  # None: nothing is reported, unless the trigger comes
    why: str
    trigger: Trigger | None = None
    then: Severity | None = None
    limit: Load = Load()
    is_told_once: bool = False  # though it is of high severity
    judge: str = "baseline"


class Judgement(NamedTuple):
    concern: Concern | None = None
    usual: Load = Load()  # the peak of the relations that it resembles
    impersonator: Words | None = None  # the usual address of a station that claims another's
