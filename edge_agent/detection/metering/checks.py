"""Decides which metering rule each operation is held against, by who asked and what for."""

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.grouping import distinct, fingerprints, grouped, is_among, taken, where, words
from edge_agent.detection.metering.clients import Client, Clients
from edge_agent.detection.metering.habits import (
    ALL_HOURS,
    SMALLEST_BLOCK,
    Habit,
    change_keys,
    change_name,
    pattern_of,
)
from edge_agent.detection.metering.rules import Rules, is_named
from edge_agent.detection.operation_rules.evidence import OTHERS, SITE, Evidence
from edge_agent.detection.operation_rules.parties import Parties
from edge_agent.detection.operation_rules.rule import Rule
from edge_agent.detection.operation_rules.window import Operations
from edge_agent.detection.site_age import DAY, SiteAge
from feature_extractor.compiled.layout import SECOND
from feature_extractor.protocols.operation import DEFAULT_UNIT, METERING, Action, Anomaly, Refusal
from feature_extractor.records.addresses import address_text
from runtime.detection_settings import MeteringSettings

Party = int | str
_MOST_CHANGES = 16  # kinds of change in one batch that are compared with habits, the most numerous first


def _of_meters(rows: Operations) -> Operations:
    return where(rows, rows["app_protocol"] <= max(METERING).value)


class MeteringChecks:
    def __init__(self, settings: MeteringSettings, age: SiteAge) -> None:
        self._evidence = Evidence()
        self.open_cases = self._evidence.open_cases
        self.clients = Clients(settings, age)
        self._age, self._parties = age, Parties()
        self.reconfigure(settings)

    def reconfigure(self, settings: MeteringSettings) -> None:
        """What has been learned, and the open incidents, stay."""
        self._rules = Rules(settings)
        self.clients.networks = settings.head_end_networks()
        self._planned = [work.window for work in settings.maintenance]

    def examine(self, operations: Operations, anomalies: Operations) -> None:
        if len(operations) and len(rows := _of_meters(operations)):
            self._judge_requests(rows)
        if len(anomalies):
            self._judge_anomalies(_of_meters(anomalies))

    def _judge_anomalies(self, anomalies: Operations) -> None:
        for places in grouped(anomalies["anomaly"]):
            rows = anomalies.take(places)
            anomaly = Anomaly(rows["anomaly"][0])
            rule = self._rules.anomalies[anomaly]
            if anomaly is Anomaly.MALFORMED:
                self._evidence.weigh_by(rule, fingerprints(rows["src"]), rows)
            elif anomaly is Anomaly.TITLE_MOVED:
                self._evidence.weigh_by(rule, rows["device"], rows)
            else:  # it may be the doing of someone in the middle
                self._evidence.weigh(rule, SITE, rows)

    def _judge_requests(self, operations: Operations) -> None:
        split = self._parties.split(fingerprints(operations["src"]), self.clients.__contains__, operations)
        askers = []
        for key, places in split.parties:
            rows = taken(operations, places)
            askers.append((key, self.clients.get(key, address_text(words(rows["src"][0]))), rows))
        for key, client, rows in askers:  # first, since polls show who the head-end is
            if self.clients.wants_polls(client):
                is_granted = rows["answered"] & (rows["refusal"] == Refusal.NONE.value)
                is_poll = is_granted & (rows["action"] == Action.READ.value)
                self.clients.count_polls(key, client, rows["device"][is_poll])
        if len(split.others):
            rows = operations.take(split.others)
            self._judge_client(OTHERS, self.clients.stranger(address_text(words(rows["src"][0]))), rows)
        for key, client, rows in askers:
            self._judge_client(key, client, rows)

    def _judge_client(self, party: Party, client: Client, rows: Operations) -> None:
        is_head_end = self.clients.is_head_end(client)
        if not is_head_end:
            rows = self._without_calls_home(rows)
        if not len(rows):
            return
        self._judge_contact(party, client, rows)
        if party != OTHERS and rows["refusal"].any():
            self._judge_refusals(party, client, is_head_end, rows)
        changes = where(rows, rows["action"] >= Action.WRITE.value)
        if len(changes) and self.clients.is_intruder(client):
            self._judge_intruder(party, client, changes)
        elif len(changes):
            self._judge_head_end(party, client, changes)

    def _without_calls_home(self, rows: Operations) -> Operations:
        """Meters ask too: they register with a relay, and write their readings to the head-end."""
        targets = fingerprints(rows["dst"])
        is_call = rows["action"] == Action.ANNOUNCE.value
        if self.clients.is_server(int(targets[0]), address_text(words(rows["dst"][0]))):
            is_call |= (
                (targets == targets[0]) & (rows["unit"] == DEFAULT_UNIT) & (rows["action"] <= Action.WRITE)
            )
        return where(rows, ~is_call)

    def _judge_contact(self, party: Party, client: Client, rows: Operations) -> None:
        rule, logical, known = self._rules.unknown_client, rows["client"], list(client.logical)
        names = logical[:1] if (logical == logical[0]).all() else distinct(logical)
        is_news = self.clients.is_news(client, names.tolist())
        if not self.clients.is_intruder(client):
            if is_news:
                self._evidence.weigh(rule, party, where(rows, ~is_among(logical, known)))
        elif is_news or self._evidence.is_open(rule, party, int(rows["clock"][0])):
            self._hold_against(party, client, rule, rows)

    def _judge_refusals(self, party: Party, client: Client, is_head_end: bool, rows: Operations) -> None:
        for refusal, rule in (
            self._rules.refused_head_end if is_head_end else self._rules.refused_other
        ).items():
            counts = (rows["refusal"] == refusal) & (
                (rows["action"] == Action.READ.value) | (refusal != Refusal.OBJECT)
            )
            if self._evidence.weigh(rule, party, where(rows, counts)) and not is_head_end:
                client.is_suspect = True

    def _hold_against(self, party: Party, client: Client, rule: Rule, rows: Operations) -> None:
        filed = self._evidence.weigh(rule, party, rows)
        if filed and filed.is_crowd:
            # A verdict on a crowd accepts none of its members, and each may yet stand out from it.
            client.is_suspect, client.reported = True, 0
        elif filed:
            self.clients.accuse(client, filed.case.id)

    def _judge_intruder(self, party: Party, client: Client, changes: Operations) -> None:
        rules, is_unknown = self._rules, changes["hidden"] | ~is_named(changes)
        unknown, named = where(changes, is_unknown), where(changes, ~is_unknown)
        self._hold_against(party, client, rules.unknown_wave, unknown)
        self._hold_against(
            party, client, rules.unknown_firmware, where(unknown, unknown["size"] >= SMALLEST_BLOCK)
        )
        for places in grouped(named["action"]):
            self._hold_against(
                party, client, rules.unauthorised[named["action"][places[0]]], named.take(places)
            )

    def _judge_head_end(self, party: Party, client: Client, changes: Operations) -> None:
        for window in self._planned:
            changes = where(changes, ~window.covers(changes["ts"] / SECOND))
        actions = np.where(is_named(changes), changes["action"], Action.INVOKE)
        for places in grouped(actions):
            action, rows = Action(actions[places[0]]), changes.take(places)
            if action is Action.DISCONNECT:  # never a habit, and summed over all head-ends
                self._evidence.weigh(self._rules.waves[action], SITE, rows)
            elif (
                rule := self._rules.unknown_wave if action is Action.INVOKE else self._rules.waves.get(action)
            ):
                self._judge_wave(party, client, rule, rows)

    def _judge_wave(self, party: Party, client: Client, rule: Rule, rows: Operations) -> None:
        is_unusual, unusual = np.ones(len(rows), bool), []
        for places in sorted(grouped(change_keys(rows)), key=len)[-_MOST_CHANGES:]:
            alike, change = rows.take(places), change_name(rows[places[0]])
            habit = client.habit(change)
            paces = habit.pace(alike)
            is_unusual[places] = odd = ~self._is_habitual(habit, alike, paces)
            if odd.any():
                unusual.append((change, habit, pattern_of(alike[odd], paces[:, odd])))
        filed = self._evidence.weigh(rule, party, where(rows, is_unusual))
        if filed:
            for change, habit, pattern in unusual:
                habit.note_wave(pattern, self._age.at(int(filed.rows["clock"][0])))
                self.clients.accuse(client, filed.case.id, change)

    def _is_habitual(self, habit: Habit, rows: Operations, paces: NDArray[np.int64]) -> NDArray[np.bool_]:
        """While the site is learned, what comes with the first polls of many meters is part of polling."""
        age, in_first_poll = self._age, rows["in_first_poll"] & self._age.is_learning
        habit.first_polls += len(distinct(rows["device"][in_first_poll]))
        now = age.at(int(rows["clock"][0]))
        if habit.learns_until < 0:
            habit.learns_until = now + DAY
        is_polling = age.is_learning and habit.first_polls >= self._rules.many_meters
        if is_polling or now < habit.learns_until:
            habit.usual.widen(pattern_of(rows, paces))
            if is_polling and age.learning_seconds < DAY:  # it will not see every hour
                habit.usual.hours = ALL_HOURS
        return in_first_poll | habit.is_usual(rows, paces)
