"""What a model of normal holds, and what a release changed in it, in plain words."""

import numpy as np

from models.normal.exchanges import CLASSES, KINDS, Activity, Mask, Party
from models.normal.model import USUAL_SHARE, NormalModel
from models.normal.shares import Check

_PARTIES = {
    Party.CONTROLLER: "head-ends and masters",
    Party.DEVICE: "meters and outstations",
    Party.COMPUTER: "servers and workstations",
    Party.OUTSIDE: "outside hosts",
}
_ACTIVITIES = {
    Activity.HOUSEKEEPING: "ping or ask for time and names of",
    Activity.CONNECT: "connect to",
    Activity.READ: "speak the grid's protocols to",
    Activity.LOGIN: "log in to",
    Activity.WRITE: "write settings of",
    Activity.SWITCH: "switch",
    Activity.RESTART: "restart",
    Activity.FIRMWARE: "load firmware into",
    Activity.KEYS: "change keys of",
}
_CHECKS = {
    Check.MORE: "amounts a little above the usual",
    Check.SEARCH: "searches",
    Check.LONE_METER: "meters that act alone",
    Check.REFUSALS: "refusals",
    Check.SERVICE: "rare services",
    Check.MUCH_MORE: "amounts far above the usual",
    Check.MANY_CHANGES: "the number of changes",
    Check.SERIOUS_SERVICE: "rare services for logins and outside traffic",
}


def usual_kinds(model: NormalModel) -> list[str]:
    return _phrases(model.usual_kinds)


def checks_left_out(model: NormalModel) -> list[str]:
    """Those that it has not tried yet, or that many sites fail with no attack."""
    is_left_out = model.shares["fails"] >= USUAL_SHARE
    is_left_out[Check.MORE] |= model.shares["fails_more"] >= USUAL_SHARE
    phrases = []
    for check, name in _CHECKS.items():
        if is_left_out[check].all():
            phrases.append(name)
        else:
            phrases += [f"{name}, where {phrase}" for phrase in _phrases(is_left_out[check], CLASSES)]
    return phrases


def describe_changes(current: NormalModel | None, candidate: NormalModel) -> list[str]:
    before = current.usual_kinds if current else np.zeros_like(candidate.usual_kinds)
    gained = [f"Now usual: {phrase}" for phrase in _phrases(candidate.usual_kinds & ~before)]
    lost = [f"No longer usual: {phrase}" for phrase in _phrases(before & ~candidate.usual_kinds)]
    if current is None:
        return gained
    was_out, is_out = checks_left_out(current), checks_left_out(candidate)
    taken_up = [f"Now judged: {phrase}" for phrase in was_out if phrase not in is_out]
    left_out = [f"No longer judged: {phrase}" for phrase in is_out if phrase not in was_out]
    return gained + lost + taken_up + left_out


def _phrases(kinds: Mask, shape: tuple[int, ...] = KINDS) -> list[str]:
    return [
        f"{_PARTIES[Party(client)]} {_ACTIVITIES[Activity(activity)]} {_PARTIES[Party(server)]}"
        for client, server, activity in np.argwhere(kinds.reshape(shape)).tolist()
    ]
