"""What makes each kind of metering incident, and the words for it. docs/metering.md gives the reasons."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.operation_rules.rule import AT_ONCE, Counting, Limits, Rule
from edge_agent.detection.site_age import DAY, HOUR
from feature_extractor.protocols.operation import Action, Anomaly, Refusal
from federation.protocol.incident import Severity
from federation.protocol.techniques import Technique
from runtime.detection_settings import MeteringSettings

# An action, its name in kinds, its words, how severe a head-end's wave of it is, and its technique.
_CHANGES: tuple[tuple[Action, str, str, Severity | None, Technique], ...] = (
    (Action.DISCONNECT, "disconnect", "Disconnect of", "critical", Technique.COMMAND_MESSAGE),
    (Action.RECONNECT, "reconnect", "Reconnect of", None, Technique.COMMAND_MESSAGE),
    (Action.CLOCK, "clock-change", "Clock set on", None, Technique.MODIFY_PARAMETER),
    (Action.FIRMWARE, "firmware", "Firmware transfer to", "medium", Technique.SYSTEM_FIRMWARE),
    (Action.TARIFF, "tariff-change", "Tariff changed on", "medium", Technique.MODIFY_PARAMETER),
    (Action.LIMITER, "limiter-change", "Supply limits changed on", "high", Technique.MODIFY_PARAMETER),
    (Action.KEYS, "key-change", "Keys or passwords changed on", "high", Technique.CHANGE_CREDENTIAL),
)
_IS_NAMED = np.isin(np.arange(len(Action)), [action for action, *_ in _CHANGES])
_NOT_HEAD_END = ", which is not the head-end"
_FIRMWARE_BLOCKS: Limits = ((20, HOUR),)  # a few kilobytes: more than any setting takes
_TITLE_MOVES: Limits = ((3, HOUR),)  # a new lease moves a title once
_STRANGERS_SHARE = 0.4  # of the denials that a head-end may have, which asks every model for the same objects


def is_named(changes: NDArray[Any]) -> NDArray[np.bool_]:
    """Whether a change has rules of its own. All others are held together as unknown."""
    return _IS_NAMED[changes["action"]]


def _change(kind: str, summary: str, severity: Severity, technique: Technique, limits: Limits) -> Rule:
    return Rule(kind, summary, severity, technique, Counting.DEVICES, limits, is_about_changes=True)


def _guessing(*limits: tuple[int, int]) -> Rule:
    summary = "Password guessing at {devices} by {client}: {messages} rejected"
    return Rule("meter-password-guessing", summary, "high", Technique.BRUTE_FORCE, Counting.MESSAGES, limits)


def _enumeration(*limits: tuple[int, int]) -> Rule:
    summary = "Enumeration of objects on {devices} by {client}: {messages} denied"
    return Rule(
        "object-enumeration", summary, "medium", Technique.POINT_IDENTIFICATION, Counting.OBJECTS, limits
    )


def _anomalies(settings: MeteringSettings) -> dict[Anomaly, Rule]:
    weaker = "Weaker authentication or ciphering than before, between {client} and {devices}"
    replay = "Replayed message or falling invocation counter, between {client} and {devices}"
    moved = "The title of {devices} answers from changing addresses"
    malformed = "Malformed metering frames from {client} to {devices}: {messages}"
    devices, messages, often = Counting.DEVICES, Counting.MESSAGES, ((settings.malformed_frames, 60),)
    return {
        Anomaly.DOWNGRADE: Rule("downgrade", weaker, "high", Technique.DOWNGRADE, devices, AT_ONCE),
        Anomaly.REPLAY: Rule("replay", replay, "high", Technique.COMMAND_MESSAGE, devices, AT_ONCE),
        Anomaly.TITLE_MOVED: Rule(
            "title-moved", moved, "medium", Technique.REPORTING_MESSAGE, messages, _TITLE_MOVES
        ),
        Anomaly.MALFORMED: Rule(
            "malformed-frames", malformed, "medium", Technique.DENIAL_OF_SERVICE, messages, often
        ),
    }


class Rules:
    def __init__(self, settings: MeteringSettings) -> None:
        wave = (
            (settings.meters_per_minute, 60),
            (settings.meters_per_hour, HOUR),
            (settings.meters_per_day, DAY),
        )
        self.many_meters = min(limit for limit, _ in wave)
        self.waves: dict[Action, Rule] = {}  # by a head-end
        self.unauthorised: dict[Action, Rule] = {}
        for action, name, words, severity, technique in _CHANGES:
            summary = f"{words} {{devices}} by {{client}}"
            if severity:
                self.waves[action] = _change(f"mass-{name}", summary, severity, technique, wave)
            single = _change(f"unauthorised-{name}", summary + _NOT_HEAD_END, "high", technique, AT_ONCE)
            self.unauthorised[action] = single._replace(
                on_many=self.waves[action] if severity == "critical" else None
            )
        summary = "Suspected mass action: unknown actions or writes ({objects}) to {devices} by {client}"
        unknown = _change("suspected-mass-action", summary, "high", Technique.COMMAND_MESSAGE, wave)
        self.unknown_wave = unknown._replace(is_certain=False)
        self.unknown_firmware = self.unknown_wave._replace(
            kind="suspected-firmware",
            summary="Suspected firmware transfer to {devices} by {client}" + _NOT_HEAD_END,
            technique=Technique.SYSTEM_FIRMWARE,
            counting=Counting.MESSAGES,
            limits=_FIRMWARE_BLOCKS,
        )
        summary = "Unknown client {client} reached {devices}"
        self.unknown_client = Rule(
            "unknown-client", summary, "medium", Technique.ROGUE_MASTER, Counting.DEVICES, AT_ONCE
        )
        self.refused_head_end = {
            Refusal.CREDENTIALS: _guessing((settings.rejections, HOUR)),
            Refusal.OBJECT: _enumeration((settings.denied_objects, HOUR)),
        }
        self.refused_other = {
            Refusal.CREDENTIALS: _guessing((settings.rejections, HOUR), (settings.rejections, DAY)),
            Refusal.OBJECT: _enumeration((math.ceil(settings.denied_objects * _STRANGERS_SHARE), DAY)),
        }
        self.anomalies = _anomalies(settings)
