"""Decides which rule each operation on an outstation or a mesh is held against."""

from edge_agent.detection.grid.habits import WaveHabits
from edge_agent.detection.grid.mesh import MeshChecks
from edge_agent.detection.grid.rules import Rules
from edge_agent.detection.grid.scan_cycle import ScanCycle
from edge_agent.detection.grouping import fingerprints, is_among, taken, where
from edge_agent.detection.operation_rules.evidence import Evidence
from edge_agent.detection.operation_rules.parties import Parties
from edge_agent.detection.operation_rules.rule import Rule
from edge_agent.detection.operation_rules.window import Operations
from edge_agent.detection.site_age import DAY, SiteAge
from feature_extractor.compiled.layout import SECOND
from feature_extractor.protocols.operation import Action, AppProtocol, Outcome, Refusal
from feature_extractor.protocols.rpl.decoder import DIO
from runtime.detection_settings import DetectionSettings

_TELECONTROL = AppProtocol.MODBUS, AppProtocol.IEC104, AppProtocol.DNP3


class GridChecks:
    def __init__(self, settings: DetectionSettings, age: SiteAge) -> None:
        self._evidence, self._parties, self._age = Evidence(), Parties(), age
        self.open_cases, self.habits = self._evidence.open_cases, WaveHabits(age)
        self._cycle, self._mesh = ScanCycle(), MeshChecks(self._evidence)
        self.reconfigure(settings)

    def reconfigure(self, settings: DetectionSettings) -> None:
        """What has been learned, and the open incidents, stay."""
        self._rules = Rules(settings.grid)
        self._planned = [work.window for work in settings.metering.maintenance]

    def examine(self, operations: Operations) -> None:
        """Call it as time passes, even with no rows."""
        protocols = operations["app_protocol"].copy()
        if (is_rpl := protocols == AppProtocol.RPL.value).any():
            self._mesh.examine(where(operations, is_rpl & (operations["code"] == DIO)), self._rules)
        rows = where(operations, is_among(protocols, _TELECONTROL))
        rows = self._cycle.without_cyclic(rows, self._age.clock)
        self._judge(rows)

    def end_capture(self) -> None:
        """Judge what is held back. What follows, if anything, is another network."""
        if (held := self._cycle.release()) is not None:
            self._judge(held)
        self._cycle, self._mesh = ScanCycle(), MeshChecks(self._evidence)

    def _judge(self, rows: Operations) -> None:
        if not len(rows):
            return
        actions, is_absent = rows["action"].copy(), rows["refusal"] == Refusal.OBJECT.value
        is_doubtful = (rows["outcome"] != Outcome.CONFIRMED.value) | (actions == Action.OTHER.value)
        for rule, counts in (
            (self._rules.function_sweep, is_doubtful),
            (self._rules.address_sweep, is_absent),
        ):
            self._judge_clients(rule, where(rows, counts), may_be_habit=False)
        for action, rule in self._rules.waves.items():
            wave = where(rows, (actions == action.value) & ~(is_absent & (action is Action.READ)))
            for window in self._planned:
                wave = where(wave, ~window.covers(wave["ts"] / SECOND))
            self._judge_clients(rule, wave, may_be_habit=True)

    def _judge_clients(self, rule: Rule, operations: Operations, may_be_habit: bool) -> None:
        """Any rule's incident can be accepted by an operator. Only a wave can be presumed to be a habit."""
        if not len(operations):
            return
        # All of a client's waves in the learning period are one incident, which later ones do not join.
        presume = may_be_habit and self._age.is_learning
        rule = rule._replace(memory=DAY) if presume else rule

        def is_known(client: int) -> bool:
            return self._evidence.is_watching(rule, (client, presume)) or (rule.kind, client) in self.habits

        split = self._parties.split(fingerprints(operations["src"]), is_known, operations)
        for client, places in split.parties:
            rows, paces = self.habits.unusual((rule.kind, client), taken(operations, places))
            filed = self._evidence.weigh(rule, (client, presume), rows)
            if filed and not filed.is_crowd:
                reported = filed.rows if paces is None else rows
                self.habits.note((rule.kind, client), filed.case.id, reported, paces, presume)
