"""Which relations each incident was about, and what the operators' verdicts make of them."""

from dataclasses import dataclass, field
from typing import Any

from edge_agent.detection.baseline.news import Load, Terms
from edge_agent.detection.baseline.site_tables import SiteTables, is_address
from edge_agent.detection.baseline.story import SURGES, Story
from edge_agent.detection.baseline.surges import Surges
from edge_agent.detection.site_age import DAY
from feature_extractor.relations.tables import MOST_WORTH, Standing
from federation.protocol.label import Label

MOST_INCIDENTS = 256  # at one a day, a verdict can come eight months late
_MOST_RELATIONS = 96  # of one incident


@dataclass(slots=True)
class _Record:
    severity: int
    relations: list[Terms]
    surges: list[tuple[Terms, int, Load, Load]]  # the role if a member surged, the usual peak, and the load
    labels: dict[str, bool] = field(default_factory=dict)  # by id: whether it says "harmless"

    @property
    def is_harmless(self) -> bool:
        """The latest verdict holds."""
        return next(reversed(self.labels.values()), False)


class Verdicts:
    def __init__(self, tables: SiteTables, surges: Surges) -> None:
        self.hostile: set[Terms] = set()  # confirmed as attacks, and so reported every time
        self._tables, self._surges = tables, surges
        self._records: dict[str, _Record] = {}

    def note(self, story: Story) -> None:
        relations: list[Terms] = []
        surges = []
        for activity in story.activities:
            if activity.concern.kind in SURGES and activity.concern.judge != "fleet":
                role = activity.first.surging_role
                surges += [(terms, role, activity.usual, activity.load) for terms in activity.relations]
            else:
                relations += activity.relations
        if not (relations or surges):
            return
        earlier = self._records.get(story.id)
        if earlier and earlier.labels:
            return
        self._records[story.id] = _Record(
            story.gravity, relations[:_MOST_RELATIONS], surges[:_MOST_RELATIONS]
        )
        if len(self._records) > MOST_INCIDENTS:
            older = list(self._records.items())[: MOST_INCIDENTS // 2]
            del self._records[min(older, key=lambda item: (bool(item[1].labels), item[1].severity))[0]]

    def apply(self, label: Label, age: int) -> bool:
        """Says whether it changed anything. The same label may come any number of times."""
        record, is_harmless = self._records.get(label.incident_id or ""), label.traffic_class == "normal"
        if record is None or record.labels.get(label.id) == (None if label.withdrawn else is_harmless):
            return False
        record.labels.pop(label.id, None)
        if not label.withdrawn:
            record.labels[label.id] = is_harmless
        self._find_hostile()
        accepted = {
            terms for other in self._records.values() if other.is_harmless for terms in other.relations
        }
        for terms in record.relations:
            self._set_standing(terms, terms in accepted and terms not in self.hostile, age)
        for terms, role, usual, load in record.surges:
            if (relation := self._tables.relation(terms)) is not None:
                peak = self._surges.peak(relation, role).at_least(load) if record.is_harmless else usual
                self._surges.set_peak(relation, role, peak)
                relation["surges"] = relation["learns_until"] = 0
        return True

    def _set_standing(self, terms: Terms, is_accepted: bool, age: int) -> None:
        relation = self._tables.relation(terms)
        if relation is None:
            return
        relation["standing"] = Standing.ACCEPTED if is_accepted else Standing.NEW
        relation["learns_until"] = age + DAY if is_accepted else 0
        relation["worth"], relation["is_unsaved"], relation["is_unsent"] = MOST_WORTH, True, True
        if not is_accepted:  # whatever was excused for being like it is judged again
            relations = self._tables.rows("relations")
            shares_an_end = is_address(relations["terms"]["client"], terms.client)
            shares_an_end |= is_address(relations["terms"]["server"], terms.server)
            excused = shares_an_end & (relations["standing"] == Standing.EXCUSED.value)
            relations["standing"][excused], relations["is_unsaved"][excused] = Standing.NEW, True

    def _find_hostile(self) -> None:
        confirmed = [record for record in self._records.values() if record.labels and not record.is_harmless]
        self.hostile = {terms for record in confirmed for terms in record.relations}
        self.hostile |= {surge[0] for record in confirmed for surge in record.surges}

    def describe(self) -> dict[str, Any]:
        return {
            incident_id: [record.severity, record.relations, record.surges, record.labels]
            for incident_id, record in self._records.items()
        }

    def restore(self, described: dict[str, Any]) -> None:
        def terms_of(fields: list[Any]) -> Terms:
            return Terms(tuple(fields[0]), tuple(fields[1]), *fields[2:])

        for incident_id, (severity, relations, surges, labels) in described.items():
            surges = [
                (terms_of(terms), role, Load(*usual), Load(*load)) for terms, role, usual, load in surges
            ]
            self._records[incident_id] = _Record(severity, list(map(terms_of, relations)), surges, labels)
        self._find_hostile()
