"""Judges a relation that the site has not had before, by its consequence and by what it resembles."""

import math
from functools import cache
from typing import Any

import numpy as np

from edge_agent.detection.baseline.concerns import Concern, Judgement, Kind, Trigger
from edge_agent.detection.baseline.news import Load, News
from edge_agent.detection.baseline.precedents import FIRST_UNPRIVILEGED_PORT, Precedents, count_hosts, peak_of
from edge_agent.detection.baseline.site_tables import SURGE_FLOOR, Rows, SiteTables
from edge_agent.detection.grouping import is_among, where
from edge_agent.detection.site_age import DAY
from feature_extractor.decode.packet import is_icmp
from feature_extractor.protocols.operation import CHANGES, Action, AppProtocol
from feature_extractor.relations.roles import is_device
from feature_extractor.relations.tables import Purpose, Role
from federation.protocol.incident import Severity
from runtime.detection_settings.services import ROLE_NAMES

# Changes with the same consequence. Whoever may make one may make the others.
_WRITES = (Action.WRITE, Action.INVOKE, Action.TARIFF, Action.LIMITER)
_SWITCHES = (Action.CONTROL, Action.DISCONNECT, Action.RECONNECT)
# Masters and head-ends set clocks as a matter of course, some only once a week.
GRAVE_ACTIONS = tuple(action for action in CHANGES if action != Action.CLOCK)
_GRID = (Purpose.METERING, Purpose.CONTROL)
# Functions that the standard leaves unassigned, with which makers stop and program their devices.
_VENDORS_OWN = AppProtocol.MODBUS, Action.OTHER
_NTP_PORT = 123

# Chosen on the lab's sites. Two servers show a client's job, and three clients that a service is for all.
SEVERAL_SERVERS, SEVERAL_CLIENTS = 2, 3
_AT_HOME_OUTSIDE = 8  # outside addresses and ports: such a host browses, or has many cloud services
_DYNAMIC_SERVICES = 4  # unnamed ports between one pair: they are negotiated, as by FTP or DCOM
# What a host may do beside those that it resembles: four times their peak, and these at least.
_LEEWAY, _LEAST_LIMIT = 4, Load(uses=10, bytes=2000)


def is_grave(news: News) -> bool:
    return bool(news.terms.app_protocol) and news.terms.action in GRAVE_ACTIONS


def is_newcomer(host: Any | None, age: int) -> bool:
    """A host is new for its first day."""
    return host is None or bool(host["is_newcomer"] and age - host["first_age"] < DAY)


@cache
def a_role(role: int) -> str:
    name = {Role.OUTSIDE: "outside host", Role.UNKNOWN: "host"}.get(Role(role), ROLE_NAMES[Role(role)])
    return f"an {name}" if name[0] in "aeiou" else f"a {name}"


def _like(relations: Rows) -> Judgement:
    return Judgement(None, peak_of(relations))


def _concern(kind: Kind, severity: Severity, why: str) -> Judgement:
    return Judgement(Concern(kind, severity, why))


class NewRelation:
    def __init__(self, tables: SiteTables, news: News) -> None:
        self._news, self._known = news, Precedents(tables, news)
        client = tables.host(news.terms.client)
        self._client_is_new = is_newcomer(client, news.age)
        self._server_is_new = is_newcomer(tables.host(news.terms.server), news.age)
        # A host that came after the learning period has no past, so its role's stands for it.
        self._came_late = client is None or bool(client["is_newcomer"])
        self._role = a_role(news.client_role)
        self._is_request = bool(news.terms.app_protocol)
        is_knock = is_icmp(news.protocol) or not news.amounts["answered"]
        self._is_attempt = is_knock and not self._is_request

    def judgement(self) -> Judgement:
        news, known = self._news, self._known
        if is_grave(news):
            return self._of_change()
        # Whoever may read a device may also log in, set its clock and ask what it is.
        is_standard = (news.terms.app_protocol, news.terms.action) != _VENDORS_OWN
        if self._is_request and is_standard and news.purpose in _GRID and len(known.dealings):
            return _like(known.dealings)
        if news.client_role == Role.OUTSIDE:
            return self._of_access_from_outside()
        if news.server_role == Role.OUTSIDE:
            return self._of_call_outside()
        if (alike := self._alike_inside()) is not None:
            return _like(alike)
        if news.purpose == Purpose.HOUSEKEEPING:
            why, limit = "nobody had used this service", Load(SURGE_FLOOR.uses, math.inf)
            return Judgement(Concern(Kind.NEW_SERVICE, None, why, Trigger.OUTPACES, "medium", limit))
        if is_device(news.client_role) and (judgement := self._of_device()):
            return judgement
        if self._is_attempt:
            why = "it had not tried these before"
            kind = Kind.NEW_TALKER if self._client_is_new else Kind.NEW_PAIR
            return Judgement(Concern(kind, None, why, Trigger.SPREADS, "medium"))
        return self._of_newcomer() if self._client_is_new else self._of_known_hosts()

    def _of_change(self) -> Judgement:
        news, known = self._news, self._known
        alike = next((kin for kin in (_WRITES, _SWITCHES) if news.terms.action in kin), (news.terms.action,))
        in_protocol = known.of_client.compress(
            known.of_client["terms"]["app_protocol"] == news.terms.app_protocol
        )
        changes = in_protocol.compress(is_among(in_protocol["terms"]["action"], GRAVE_ACTIONS))
        same = changes.compress(is_among(changes["terms"]["action"], alike))
        # A day shows only some of the devices that a master switches, so those that it polls count alike.
        needed = 1 if len(known.dealings) else SEVERAL_SERVERS
        of_pair = known.of_pair["terms"]
        has_done_so_there = is_among(
            of_pair["action"][of_pair["app_protocol"] == news.terms.app_protocol], alike
        )
        if has_done_so_there.any() or count_hosts(known.at_like_servers(same)) >= needed:
            return _like(same)
        if news.server_role in (Role.METER, Role.UNKNOWN) and news.purpose == Purpose.METERING and len(same):
            return _like(same)  # one meter stands for all
        fellows = known.by_like_clients(known.servers_own)
        if is_device(news.client_role) and not is_device(news.server_role) and count_hosts(fellows):
            return _like(fellows)  # as meters write their readings to a collector
        if count_hosts(same):
            return _concern(Kind.FIRST_CHANGE, "medium", "it had done so only to another device")
        if count_hosts(changes) and alike is _WRITES:
            return _concern(Kind.FIRST_CHANGE, "medium", "it had made only other changes")
        return Judgement(self._first_change(has_only_read=len(known.dealings) > 0 and not len(changes)))

    def _first_change(self, has_only_read: bool) -> Concern:
        news = self._news
        if is_device(news.client_role):
            why = f"it is {self._role}, and had commanded nothing"
        elif self._client_is_new:
            why = "it is new here"
        else:
            why = "it had only read" if has_only_read else "it had made no such change"
        # Such work is a head-end's job, and the metering rules go on counting it.
        is_head_end = news.client_role == Role.HEAD_END and not self._came_late
        is_its_meter = news.server_role == Role.METER and len(self._known.dealings) > 0
        return Concern(Kind.FIRST_CHANGE, "high", why, is_told_once=is_head_end and is_its_meter)

    def _of_access_from_outside(self) -> Judgement:
        news, known = self._news, self._known
        visitors = known.by_like_clients(known.servers_own)
        is_sensitive = news.purpose == Purpose.LOGIN or news.purpose in _GRID
        if count_hosts(visitors) >= (SEVERAL_CLIENTS if is_sensitive else 1):
            return _like(visitors)
        is_regular = len(known.at_like_servers(known.clients_own)) >= SEVERAL_SERVERS
        if is_regular or news.server_role == Role.OUTSIDE:
            return _like(known.clients_own)
        if self._is_attempt:  # the internet knocks all day
            return Judgement(Concern(Kind.OUTSIDE_ACCESS, None, ""))
        severity: Severity = "high" if is_sensitive and not count_hosts(visitors) else "medium"
        return _concern(
            Kind.OUTSIDE_ACCESS, severity, "it is outside the site, and had not been served there"
        )

    def _of_call_outside(self) -> Judgement:
        news, known = self._news, self._known
        calls = known.at_like_servers(known.of_client)
        same = known.at_like_servers(known.clients_own)
        if count_hosts(calls) >= _AT_HOME_OUTSIDE:
            return _like(same if len(same) else calls)
        if news.terms.port == _NTP_PORT and len(known.of_service):
            return _like(known.of_service)  # pools of time servers change by the hour
        if count_hosts(known.servers_own) and (
            self._came_late or count_hosts(known.of_service_between_likes)
        ):
            return _like(known.servers_own)
        if not count_hosts(same) and self._came_late:
            same = known.of_service_between_likes
        if count_hosts(same):
            # A cloud service at another address is called as often as before. A second channel need not be.
            usual = peak_of(same)
            limit = Load(max(_LEEWAY * usual.uses, _LEAST_LIMIT.uses), math.inf)
            why = "it is called far more often than the outside addresses that were known"
            return Judgement(Concern(Kind.OUTSIDE_CALLS, None, why, Trigger.OUTPACES, "medium", limit), usual)
        if self._client_is_new:
            return Judgement(Concern(Kind.OUTSIDE_CALLS, None, "it is new here", Trigger.REPEATS, "medium"))
        if len(calls) and count_hosts(where(calls, calls["terms"]["port"] != _NTP_PORT)):
            why = "it had used only other services outside"
            return Judgement(Concern(Kind.OUTSIDE_CALLS, None, why, Trigger.REPEATS, "medium"))
        is_plant = news.client_role not in (Role.SERVER, Role.WORKSTATION)
        at_once: Severity | None = "medium" if is_plant and not self._is_attempt else None
        return Judgement(
            Concern(Kind.OUTSIDE_CALLS, at_once, "it had never left the site", Trigger.REPEATS, "high")
        )

    def _alike_inside(self) -> Rows | None:
        """The relations that make this one ordinary, if any do."""
        if self._news.purpose == Purpose.HOUSEKEEPING and len(self._known.of_service):
            return self._known.of_service
        ways = self._as_one_more_server, self._as_one_more_client, self._as_one_more_port
        return next((alike for way in ways if (alike := way()) is not None), None)

    def _as_one_more_server(self) -> Rows | None:
        """The client does its usual job somewhere else."""
        news, own = self._news, self._known.clients_own
        may_be_installed = self._server_is_new and (is_device(news.server_role) or self._is_attempt)
        if may_be_installed and news.purpose != Purpose.LOGIN and not is_device(news.client_role):
            return own if count_hosts(own) else None
        own = self._known.at_like_servers(own)
        needed = 1 if news.server_role == Role.METER and news.purpose in _GRID else SEVERAL_SERVERS
        return own if count_hosts(own) >= needed else None

    def _as_one_more_client(self) -> Rows | None:
        """The server has other clients like this one."""
        news, known = self._news, self._known
        commands = news.purpose in _GRID and not is_device(news.client_role)
        is_harmless = not commands and news.purpose != Purpose.LOGIN
        follows_its_role = self._came_late or is_device(news.client_role)
        needed = (
            1 if is_harmless and follows_its_role and not is_device(news.server_role) else SEVERAL_CLIENTS
        )
        fellows = known.by_like_clients(known.servers_own)
        if count_hosts(fellows) >= needed:
            return fellows
        is_open_to_all = is_harmless and count_hosts(known.servers_own) >= SEVERAL_CLIENTS
        return known.servers_own if self._came_late and is_open_to_all else None

    def _as_one_more_port(self) -> Rows | None:
        """The two negotiate their ports, or which of them serves was guessed wrongly."""
        news, known = self._news, self._known
        if news.purpose != Purpose.OTHER or news.terms.port < FIRST_UNPRIVILEGED_PORT:
            return None
        unnamed_ports = np.count_nonzero(known.of_pair["terms"]["port"] >= FIRST_UNPRIVILEGED_PORT)
        return known.of_pair if unnamed_ports >= _DYNAMIC_SERVICES or known.was_guessed_backwards else None

    def _of_device(self) -> Judgement | None:
        news, role = self._news, self._role
        if news.purpose == Purpose.LOGIN:
            return _concern(Kind.DEVICE_LOGIN, "high", f"it is {role}, and had not logged in there")
        why = f"it is {role}, and had not been a client there"
        if self._is_attempt and news.purpose not in _GRID:
            return Judgement(Concern(Kind.DEVICE_TURNED_CLIENT, None, why, Trigger.SPREADS, "high"))
        is_known_pair = count_hosts(self._known.of_pair) > 0
        if is_device(news.server_role) and not is_known_pair:
            return _concern(Kind.DEVICE_TURNED_CLIENT, "high", why)
        return None

    def _of_newcomer(self) -> Judgement:
        news, known = self._news, self._known
        fellows = known.servers_own
        if news.purpose == Purpose.LOGIN or news.purpose in _GRID:
            fellows = known.by_like_clients(fellows)
        if not len(fellows):
            return _concern(Kind.NEW_TALKER, "medium", "it is new here, and no host like it does that")
        usual = peak_of(fellows)
        if news.purpose == Purpose.LOGIN:  # no two sessions are the same size
            return Judgement(Concern(Kind.NEW_TALKER, "low", "it is new here"), usual)
        limit = usual.times(_LEEWAY).at_least(_LEAST_LIMIT)
        return Judgement(
            Concern(Kind.NEW_TALKER, "low", "it is new here", Trigger.OUTPACES, "medium", limit), usual
        )

    def _of_known_hosts(self) -> Judgement:
        if len(self._known.of_pair):
            return _concern(Kind.NEW_SERVICE, "medium", "the two had used only other services")
        return _concern(Kind.NEW_PAIR, "medium", "it had not been a client there")
