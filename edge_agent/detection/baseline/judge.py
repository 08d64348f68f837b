"""Decides what becomes of each piece of news: a relation's standing, and whether it goes into a story.

A new relation of high severity stays in doubt, and each use adds to its incident, until an operator
accepts it. One of lower severity is reported once, and then tolerated.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from edge_agent.detection.baseline.activity import Activity
from edge_agent.detection.baseline.claims import judge_claim
from edge_agent.detection.baseline.concerns import Concern, Judgement, Kind, Trigger
from edge_agent.detection.baseline.expected import ExpectedRelations
from edge_agent.detection.baseline.new_relations import NewRelation, is_grave, is_newcomer
from edge_agent.detection.baseline.news import Load, News, Terms
from edge_agent.detection.baseline.site_tables import SiteTables, set_standing
from edge_agent.detection.baseline.stories import MAX_STORIES, Stories
from edge_agent.detection.baseline.story import LINGERING_SECONDS, STORY_SECONDS
from edge_agent.detection.baseline.surges import Surges
from edge_agent.detection.baseline.verdicts import Verdicts
from edge_agent.detection.baseline.version1 import Inheritance
from edge_agent.detection.site_age import DAY, HOUR
from feature_extractor.compiled.layout import SECOND
from feature_extractor.relations.tables import MOST_WORTH, Claim, Role, Standing
from models.normal.exchanges import is_group
from runtime.detection_settings import DetectionSettings

_MOST_JUDGEMENTS_KEPT = 4096
# A judgement searches the relations, which takes up to 2 ms. This bounds what junk can make that cost.
_JUDGEMENTS_AT_ONCE, _JUDGEMENTS_PER_SECOND = 512, 2
_CROWD = Judgement(Concern(Kind.NEW_TALKER, "medium", "more is new than can be judged one by one"))
_CONFIRMED = Concern(Kind.NEW_PAIR, "medium", "it was part of an attack before")
_IN_DOUBT = (Standing.WATCHED, Standing.DOUBTED)
_PAIRS_AND_SERVICES = (Kind.NEW_PAIR, Kind.NEW_SERVICE, Kind.NEW_TALKER)


@dataclass(slots=True)
class _Allowance:
    left: float = _JUDGEMENTS_AT_ONCE
    age: int = 0

    def take(self, age: int) -> bool:
        self.left = min(self.left + max(age - self.age, 0) * _JUDGEMENTS_PER_SECOND, _JUDGEMENTS_AT_ONCE)
        self.age, has_one = age, self.left >= 1
        self.left -= has_one
        return has_one


class Judge:
    def __init__(self, settings: DetectionSettings, tables: SiteTables, stories: Stories) -> None:
        self.inheritance: Inheritance | None = None
        self._tables, self._stories, self._surges = tables, stories, Surges(tables)
        self.verdicts = Verdicts(tables, self._surges)
        self._judgements: dict[Hashable, Judgement] = {}
        # One for each sort of news, so that the sorts that are easy to forge cannot use up the others'.
        self._allowances: dict[tuple[bool, ...], _Allowance] = defaultdict(_Allowance)
        self._to_tolerate: dict[Activity, int] = {}  # and by which clock
        self.configure(settings)

    def configure(self, settings: DetectionSettings) -> None:
        self._expected, self._surges.factor = ExpectedRelations(settings), settings.volume_factor
        self._planned = [work.window for work in settings.metering.maintenance]
        self.forget_judgements()

    def forget_judgements(self) -> None:
        self._judgements.clear()

    def consider(self, news: News, is_learning: bool) -> None:
        self.tolerate_what_was_told(news.clock, news.age)
        relation = self._tables.relation_at(news.relation, news.key)
        if relation is None or self._is_planned(news):
            return
        terms = Terms(*relation["terms"].item())
        is_new_host = is_newcomer(self._tables.host(news.terms.client), news.age)
        if relation["standing"] < Standing.LEARNED.value:
            self._consider_new(relation, terms, news, is_new_host, is_learning)
        is_hostile = terms in self.verdicts.hostile
        if not (is_learning or terms.claim) and (concern := self._surges.concern(relation, news, is_hostile)):
            self._stories.file(
                concern, news, terms, self._surges.peak(relation, news.surging_role), is_new_host
            )

    def tolerate_what_was_told(self, clock: int, age: int) -> None:
        for activity in [activity for activity, due in self._to_tolerate.items() if due <= clock]:
            del self._to_tolerate[activity]
            for terms in activity.relations if activity.is_told_once else ():
                relation = self._tables.relation(terms)
                if (
                    relation is not None
                    and relation["standing"] in _IN_DOUBT
                    and terms not in self.verdicts.hostile
                ):
                    self._trust(relation, Standing.TOLERATED, age)
            activity.is_settled = activity.is_told_once
            self.forget_judgements()

    def is_foreseen(self, news: News) -> bool:
        """The operator's settings allow it."""
        return self._is_planned(news) or self._expected.cover(news)

    def _is_planned(self, news: News) -> bool:
        """A known head-end's work on meters, within a maintenance window, is neither reported nor learned."""
        if not (self._planned and any(window.covers(news.ts / SECOND) for window in self._planned)):
            return False
        is_known = not is_newcomer(self._tables.host(news.terms.client), news.age)
        return is_known and (news.client_role, news.server_role) == (Role.HEAD_END, Role.METER)

    def _consider_new(
        self, relation: Any, terms: Terms, news: News, is_new_host: bool, is_learning: bool
    ) -> None:
        if not terms.claim and self._expected.cover(news):
            if not (terms.client_group or terms.server_group):  # the entry may not cover all of a group
                self._trust(relation, Standing.EXPECTED, news.age)
            return
        judgement = self._judgement(news, is_new_host, is_learning)
        concern = judgement.concern or (_CONFIRMED if terms in self.verdicts.hostile else None)
        if any(judgement.usual):
            self._surges.set_peak(relation, 0, self._surges.peak(relation, 0).at_least(judgement.usual))
        if concern is None:
            self._trust(relation, Standing.EXCUSED, news.age, judgement.usual)
            return
        if judgement.impersonator:
            parties = terms._replace(client=judgement.impersonator, server=terms.client)
            news = news._replace(terms=parties)
        activity = self._stories.file(concern, news, terms, judgement.usual, is_new_host)
        if activity.severity is None:
            self._watch(relation, concern, news, judgement.usual)
        elif judgement is not _CROWD:
            set_standing(relation, Standing.DOUBTED)
            relation["worth"] = max(relation["worth"], 0 if is_new_host else MOST_WORTH // 2)
            if activity.is_told_once and len(self._to_tolerate) < MAX_STORIES:
                seconds = LINGERING_SECONDS if activity.may_grow and concern.then == "high" else STORY_SECONDS
                self._to_tolerate.setdefault(activity, news.clock + seconds * SECOND)

    def _watch(self, relation: Any, concern: Concern, news: News, usual: Load) -> None:
        """What has kept to the pace of its kind for a day is one of them."""
        if concern.trigger is Trigger.OUTPACES and news.age - relation["first_age"] > DAY:
            self._trust(relation, Standing.EXCUSED, news.age, usual)
        elif relation["standing"] == Standing.NEW.value:
            set_standing(relation, Standing.WATCHED)

    def _trust(self, relation: Any, standing: Standing, age: int, usual: Load | None = None) -> None:
        """One that resembles others is held to their rate from the start. Any other learns its own."""
        set_standing(relation, standing)
        if is_group(relation["terms"]) or not (usual and usual.uses):
            relation["learns_until"] = age + DAY

    def _judgement(self, news: News, is_new_host: bool, is_learning: bool) -> Judgement:
        is_answered = news.amounts["answered"] > 0
        key = news.key, is_answered
        if news.terms.claim != Claim.BINDING and key in self._judgements:
            return self._judgements[key]
        # A host that browses calls hundreds of addresses, and what holds against one holds against the next.
        is_call_outside = news.server_role == Role.OUTSIDE and not news.terms.app_protocol
        calls_key = news.terms.client, news.terms.service, is_answered, news.age // HOUR
        if is_call_outside and calls_key in self._judgements:
            return self._judgements[calls_key]
        sort = is_new_host, is_answered, is_grave(news), bool(news.terms.claim)
        if not self._allowances[sort].take(news.age):
            return _CROWD
        if news.terms.claim:
            judgement = judge_claim(self._tables, news, is_learning)
        else:
            judgement = NewRelation(self._tables, news).judgement()
        is_minor = judgement.concern is not None and judgement.concern.kind in _PAIRS_AND_SERVICES
        if is_minor and self.inheritance and self.inheritance.knew(news):
            judgement = Judgement()
        if len(self._judgements) >= _MOST_JUDGEMENTS_KEPT:
            self._judgements.clear()
        self._judgements[key] = judgement
        if is_call_outside and judgement.concern:
            self._judgements[calls_key] = judgement
        return judgement
