"""Says how much it matters that an exchange is unlike the fleet, and why in plain words."""

from typing import Any

from edge_agent.detection.baseline.concerns import Concern, Kind
from edge_agent.detection.baseline.new_relations import a_role
from edge_agent.detection.baseline.news import Load
from feature_extractor.relations.tables import Role
from models.normal.exchanges import LEAST_BYTES, LEVEL_FACTOR, Activity, Exchanges, Party, kinds_of
from models.normal.model import NormalModel
from models.normal.shares import AMOUNTS, TRAFFIC_AMOUNTS, Check

COMPUTERS = (Role.SERVER, Role.WORKSTATION)
_RIVALS = {Role.HEAD_END: "a host other than the head-end", Role.MASTER: "a host other than the master"}
_EXCESSES = {"size": "far more at a time", "rhythm": "far more often", "volume": "far more in a day"}
_DEEDS = {
    Check.SEARCH: "it tries many hosts or ports",
    Check.LONE_METER: "a meter acts unlike the other meters",
}


def concern_of(check: Check, model: NormalModel, relation: Any, exchanges: Exchanges) -> tuple[Concern, Load]:
    """With the load that is usual for it. `exchanges` has only the relation's own."""
    client = a_role(relation["client_role"])
    if exchanges["client"][0] == Party.COMPUTER:
        client = _RIVALS.get(relation["client_role"], client)
    parties, kind = f"{client} to {a_role(relation['server_role'])}", _kind(exchanges[0])
    usual = {name: float(LEVEL_FACTOR ** model.usual_level(name, exchanges)[0]) for name in AMOUNTS}
    if check is Check.MANY_CHANGES:
        why = f"{parties}, where most of the fleet makes at most {usual['changes']:,.0f} such changes a day"
    elif check is Check.REFUSALS:
        kind, why = Kind.UNUSUAL_RATE, f"{parties}, refused far more often than elsewhere in the fleet"
    elif check in (Check.MORE, Check.MUCH_MORE):
        excess = {name: model.excess(name, exchanges)[0] for name in TRAFFIC_AMOUNTS}
        kind = Kind.UNUSUAL_RATE if excess["rhythm"] > excess["size"] else Kind.UNUSUAL_VOLUME
        why = f"{parties}, {_EXCESSES[max(excess, key=excess.__getitem__)]} than elsewhere in the fleet"
    elif check in (Check.SERVICE, Check.SERIOUS_SERVICE) and model.usual_kinds[kinds_of(exchanges)[0]]:
        why = f"{parties}, which is not done by that service elsewhere in the fleet"
    else:
        why = f"{_DEEDS.get(check, parties)}, which is not done elsewhere in the fleet"
    is_grave = check >= Check.MANY_CHANGES and kind is not Kind.NEW_PAIR
    concern = Concern(kind, "high" if is_grave else "medium", why, judge="fleet")
    return concern, Load(usual["rhythm"], usual["rhythm"] * usual["size"] * LEAST_BYTES)


def _kind(exchange: Any) -> Kind:
    client, server, activity = exchange["client"], exchange["server"], exchange["activity"]
    if activity > Activity.LOGIN:
        return Kind.FIRST_CHANGE
    if Party.OUTSIDE in (client, server):
        return Kind.OUTSIDE_ACCESS if client == Party.OUTSIDE else Kind.OUTSIDE_CALLS
    if client == Party.DEVICE and activity == Activity.LOGIN:
        return Kind.DEVICE_LOGIN
    return Kind.DEVICE_TURNED_CLIENT if client == server == Party.DEVICE else Kind.NEW_PAIR
