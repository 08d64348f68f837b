"""What a rule counts, when it fires, and the words for its incident."""

from enum import Enum, auto
from typing import NamedTuple

from federation.protocol.incident import Category, Severity
from federation.protocol.techniques import Technique

Limits = tuple[tuple[int, int], ...]  # so many, within so many seconds
AT_ONCE: Limits = ((1, 1),)


class Counting(Enum):
    """Each counts distinct things. A broadcast passes any limit on devices or points."""

    DEVICES = auto()
    POINTS = auto()  # the points of each object of each device
    OBJECTS = auto()  # on whichever device
    CODES = auto()
    DETAILS = auto()
    MESSAGES = auto()


class Rule(NamedTuple):
    kind: str
    # It may name {devices}, {client}, {messages}, {things} (the number counted) and {objects}.
    summary: str
    severity: Severity
    technique: Technique
    counting: Counting
    limits: Limits
    category: Category = "metering"
    noun: str = "meter"  # for a device
    memory: int = 0  # the seconds of silence that end its incident, if not those of the limit it reached
    is_certain: bool = True
    is_about_changes: bool = False  # then its incident gives outcomes, and selects its operations
    on_many: "Rule | None" = (
        None  # what it is called once it covers as many devices as that rule's first limit
    )
