"""Says in plain words what a host did, and gives the numbers behind it."""

from collections.abc import Callable

from edge_agent.detection.baseline.activity import Activity
from edge_agent.detection.baseline.claims import names_only_a_victim
from edge_agent.detection.baseline.concerns import Kind, Trigger
from edge_agent.detection.baseline.news import Terms
from feature_extractor.compiled.layout import SECOND
from feature_extractor.decode.packet import is_icmp
from feature_extractor.protocols.operation import Action, AppProtocol
from feature_extractor.records.addresses import Words
from feature_extractor.relations.tables import Purpose

Namer = Callable[[Words], str]

# What was done, what was tried, and to what.
_DEEDS = {
    Action.READ: ("read", "read", "{points} of {servers}"),
    Action.IDENTIFY: ("asked for", "ask for", "the identity of {servers}"),
    Action.LOGIN: ("logged in", "log in", "to {servers}"),
    Action.SUBSCRIBE: ("subscribed", "subscribe", "at {servers}"),
    Action.PUBLISH: ("published", "publish", "{times} at {servers}"),
    Action.SELECT: ("selected", "select", "{points} of {servers}"),
    Action.WRITE: ("wrote", "write", "{points} of {servers}"),
    Action.INVOKE: ("ran", "run", "{procedures} on {servers}"),
    Action.CONTROL: ("switched", "switch", "{switches} of {servers}"),
    Action.DISCONNECT: ("disconnected", "disconnect", "{servers}"),
    Action.RECONNECT: ("reconnected", "reconnect", "{servers}"),
    Action.RESTART: ("restarted", "restart", "{servers}"),
    Action.FIRMWARE: ("loaded", "load", "firmware on {servers}"),
    Action.CLOCK: ("set", "set", "the clock of {servers}"),
    Action.TARIFF: ("changed", "change", "the tariff of {servers}"),
    Action.LIMITER: ("changed", "change", "the load limit of {servers}"),
    Action.KEYS: ("changed", "change", "the keys of {servers}"),
}
_OTHER_DEED = ("sent", "send", "{requests} to {servers}")
_POINTS = {AppProtocol.MODBUS: "register", AppProtocol.DLMS: "object", AppProtocol.C1222: "table"}
_CLAIMS = {
    Kind.BINDING_CHANGED: "was claimed by another hardware address ({})",
    Kind.ROGUE_DHCP: "acted as a DHCP server ({})",
    Kind.ROGUE_ROUTER: "acted as an IPv6 router ({})",
}
_METERS_IN_SUMMARY, _STATIONS_NAMED = 2, 4


def _counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" + ("" if count == 1 else "s")


def _times(count: int) -> str:
    return "once" if count <= 1 else f"{count:,} times"


def _size(count: float) -> str:
    return f"{count / 1e6:,.1f} MB" if count >= 1e5 else f"{count / 1e3:,.0f} kB"


def _seconds_between_calls(activity: Activity) -> int:
    return round((activity.last_ts - activity.first.ts) / SECOND / max(activity.amounts["calls"] - 1, 1))


def phrase(activity: Activity, name: Namer) -> str:
    """Such as "read 3,300 registers of 10.0.0.4 (Modbus)"."""
    kind, terms, load = activity.concern.kind, activity.first.terms, activity.load
    if kind in _CLAIMS:
        stations = list({each.hardware.to_bytes(6).hex(":"): None for each in activity.relations})
        more = ", ..." if len(stations) > _STATIONS_NAMED else ""
        hardware = ", ".join(stations[:_STATIONS_NAMED]) + more
        if kind is Kind.BINDING_CHANGED and not names_only_a_victim(terms):
            return f"claimed {_some_addresses(activity, name)} (from {hardware})"
        return _CLAIMS[kind].format(hardware)
    if kind is Kind.SILENT_METERS:
        return f"No longer heard: {_some_meters(activity)}"
    servers = name(terms.server) if activity.server_count == 1 else f"{activity.server_count:,} hosts"
    service = (
        terms.service.name
        if len(activity.ports) == 1 or terms.app_protocol
        else f"{len(activity.ports)} ports"
    )
    if kind is Kind.UNUSUAL_VOLUME:
        return f"exchanged about {_size(load.bytes)} with {servers} in a quarter of an hour ({service})"
    if kind is Kind.UNUSUAL_RATE:
        return f"made about {_counted(load.uses, 'request')} of {servers} in a quarter of an hour ({service})"
    deed = _operation(activity, terms, servers) if terms.app_protocol else _connection(activity, servers)
    return f"{deed} ({service})"


def _some_addresses(activity: Activity, name: Namer) -> str:
    first, others = name(activity.first.terms.server), activity.server_count - 1
    return f"the addresses of {first} and {_counted(others, 'other host')}" if others else first


def _some_meters(activity: Activity) -> str:
    count = int(activity.evidence["silent_meters"])
    if count == 1:
        return f"meter {activity.meters[0]}"
    more = ", ..." if count > _METERS_IN_SUMMARY else ""
    return f"{count:,} meters ({', '.join(activity.meters[:_METERS_IN_SUMMARY])}{more})"


def _operation(activity: Activity, terms: Terms, servers: str) -> str:
    amounts = activity.amounts
    done, tried, what = _DEEDS.get(Action(terms.action), _OTHER_DEED)
    points = max(amounts["points"], amounts["uses"])
    return f"{f'tried to {tried}' if amounts['refused'] == amounts['uses'] else done} " + what.format(
        servers=servers,
        points=_counted(points, _POINTS.get(AppProtocol(terms.app_protocol), "point")),
        switches=_counted(points, "point"),
        procedures=_counted(amounts["uses"], "procedure"),
        requests=_counted(amounts["uses"], "request"),
        times=_times(amounts["uses"]),
    )


def _connection(activity: Activity, servers: str) -> str:
    amounts, first = activity.amounts, activity.first
    if activity.concern.kind is Kind.OUTSIDE_CALLS:
        sent = f", and sent {_size(amounts['src_bytes'])}" if amounts["src_bytes"] >= 1e5 else ""
        rhythm = f", about every {_seconds_between_calls(activity):,} s" if amounts["calls"] > 2 else ""
        return f"called {servers} outside the site {_times(amounts['calls'])}{rhythm}{sent}"
    if is_icmp(first.protocol):
        return f"pinged {servers}"
    if not amounts["answered"]:
        return f"{'sent to' if amounts['src_bytes'] else 'tried to reach'} {servers}"
    # Whether a login succeeded cannot be seen.
    verb = "opened a login to" if first.purpose == Purpose.LOGIN else "connected to"
    return f"{verb} {servers}" + (f" {_times(amounts['connections'])}" if amounts["connections"] > 1 else "")


def reason(activity: Activity) -> str:
    concern, usual = activity.concern, activity.usual
    if concern.judge == "fleet":
        return concern.why
    if concern.kind is Kind.UNUSUAL_VOLUME:
        return f"the most until now was {_size(usual.bytes)}"
    if concern.kind is Kind.UNUSUAL_RATE:
        return f"the most until now was {usual.uses:,.0f}"
    if (
        concern.kind is Kind.NEW_TALKER
        and concern.trigger is Trigger.OUTPACES
        and activity.severity == concern.then
    ):
        return f"{concern.why}, and far busier than the hosts that it resembles"
    return concern.why


def evidence(activity: Activity) -> dict[str, float]:
    kind, amounts, load, usual = activity.concern.kind, activity.amounts, activity.load, activity.usual
    if kind is Kind.UNUSUAL_VOLUME:
        return {
            "bytes_per_quarter_hour": round(load.bytes),
            "usual_bytes_per_quarter_hour": round(usual.bytes),
        }
    if kind is Kind.UNUSUAL_RATE:
        return {"per_quarter_hour": round(load.uses), "usual_per_quarter_hour": round(usual.uses)}
    if activity.concern.judge == "fleet":  # it sees only how often a relation was used
        return {"requests" if activity.first.terms.app_protocol else "calls": amounts["uses"]}
    if activity.first.terms.app_protocol:
        return {"requests": amounts["uses"]} | {
            name: amounts[name] for name in ("points", "confirmed", "refused")
        }
    if amounts["calls"] > 2 and kind not in _CLAIMS:
        return {"calls": amounts["calls"], "seconds_between_calls": _seconds_between_calls(activity)}
    return dict(activity.evidence)
