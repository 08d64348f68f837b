"""The site baseline: learns who does what to whom here, and then reports departures from it."""

from collections.abc import Sequence
from ipaddress import ip_address

import numpy as np

from edge_agent.detection.baseline.assets import Assets
from edge_agent.detection.baseline.fleet_review import FleetReview
from edge_agent.detection.baseline.judge import Judge
from edge_agent.detection.baseline.new_relations import GRAVE_ACTIONS
from edge_agent.detection.baseline.news import News
from edge_agent.detection.baseline.silence import Silence
from edge_agent.detection.baseline.site_tables import Mask, Rows, SiteTables, is_address, set_standing
from edge_agent.detection.baseline.stories import Stories
from edge_agent.detection.baseline.version1 import KEPT_FOR
from edge_agent.detection.baseline.watch_list import WatchList
from edge_agent.detection.grouping import fingerprints, is_among
from edge_agent.detection.site_age import SiteAge, split
from feature_extractor.records.addresses import Words, address_text, address_words
from feature_extractor.records.batch import RecordBatch
from feature_extractor.relations.tables import Claim, Standing
from federation.protocol.incident import Incident
from federation.protocol.label import Label
from runtime.detection_settings import DetectionSettings, Network

_MOST_NEWS = 1024  # of one part of a batch: a tenth of a second of work
_MOST_ATTACKERS = 256
_WINDOWS_OF_A_JOB = 8  # quarters of an hour
_AROUND_AN_ATTACK = 600  # seconds, in which an attacker's other traffic is not learned either


class Baseline:
    def __init__(self, settings: DetectionSettings, age: SiteAge) -> None:
        self.tables = SiteTables(settings)
        self.assets = Assets(self.tables)
        self._stories = Stories(self._name)
        self.judge = Judge(settings, self.tables, self._stories)
        self.learning_began = (
            0.0  # later than the site's age began, if a first release's file was carried over
        )
        self._age, self._age_reached = age, age.seconds
        self._silence = Silence(self.tables, self._stories)
        self.fleet = FleetReview(self.tables, self._stories, self.judge.is_foreseen)
        self._attacks: dict[str, Incident] = {}  # that other judges reported while the site was learned
        self.configure(settings)

    def configure(self, settings: DetectionSettings, watched: Sequence[Network] = ()) -> None:
        """A bad watch-list is an InputError, and nothing has changed then."""
        if settings.watch_list:
            from runtime.detection_settings.watch_list import read_watch_list

            watched = [*read_watch_list(settings.watch_list), *watched]
        self._watch_list = WatchList(watched)
        names = [(network, named.name) for named in settings.networks for network in named.networks()]
        self._names = sorted(names, key=lambda entry: entry[0].num_addresses)
        self._silence.fewest = settings.silent_meters
        self.tables.configure(settings)
        self.judge.configure(settings)

    @property
    def _learning_ends(self) -> float:
        return self.learning_began + self._age.learning_seconds

    def resume(self, learning_began: float) -> None:
        """Go on from stored tables, at the stored age."""
        self.learning_began, self._age_reached = learning_began, self._age.seconds

    def examine(self, batch: RecordBatch, flagged: Mask) -> None:
        """One of the age's steps. Nothing is learned from `flagged` records."""
        while (pause := self._next_pause()) <= self._age.seconds:
            part, batch = split(batch, self._age.clock_at(pause))
            self._observe(part, flagged[: len(part)], pause)
            flagged = flagged[len(part) :]
            if self._attacks and pause >= self._learning_ends:
                self.distrust_attackers()
                self._attacks.clear()
            if pause < self._age.learning_seconds:
                self.fleet.review(pause, part.clock, is_last=False)
            else:
                self._silence.check(pause, part.clock, part.now)
        self._observe(batch, flagged, self._age.seconds)
        self.fleet.review(self._age.seconds, batch.clock, batch.ends_capture)

    def _next_pause(self) -> float:
        """The age at which meters may be overdue, the fleet's model must look, or learning ends."""
        check = max(self._silence.next_check, self._age.learning_seconds, self._age_reached)
        if self._age_reached < self._age.learning_seconds:
            check = min(check, self.fleet.next_pause(self._age_reached))
        return min(check, self._learning_ends) if self._age_reached < self._learning_ends else check

    def _observe(self, batch: RecordBatch, flagged: Mask, age: float) -> None:
        """A part of a step, which ends at this age."""
        if len(batch) or len(batch.operations) or len(batch.announcements):
            is_learning = self._age_reached < self._learning_ends
            age_offset = round(self._age.at(0))
            watched = self._watch_list.matches(batch.connections)
            news = self.tables.observe(batch, flagged, watched, age_offset, is_learning)
            if len(news):
                (self._consider_while_learning if is_learning else self._consider)(news)
        if len(batch.identities):
            self.assets.note(batch.identities)
        self._age_reached = age
        self.judge.tolerate_what_was_told(batch.clock, int(age))

    def _consider(self, news: Rows) -> None:
        if self._age.seconds > self._learning_ends + KEPT_FOR:
            self.judge.inheritance = None
        for item in self._weightiest(news).tolist():
            self.judge.consider(News.of(item), is_learning=False)

    def _weightiest(self, news: Rows) -> Rows:
        """Junk must not stall the sensor. A relation that is passed over makes news again at its next use."""
        if len(news) <= _MOST_NEWS:
            return news
        is_known = np.append(False, ~self.tables.rows("hosts")["is_newcomer"])[news["client_host"]]
        is_change = is_among(news["terms"]["action"], GRAVE_ACTIONS)
        weights = 4 * is_known + 2 * is_change + (news["amounts"]["answered"] > 0)
        # Among equals, the clients with the least news go first.
        clients = fingerprints(news["terms"]["client"])
        _, places, counts = np.unique(clients, return_inverse=True, return_counts=True)
        return news.take(np.sort(np.lexsort((counts[places], -weights))[:_MOST_NEWS]))

    def _consider_while_learning(self, news: Rows) -> None:
        """Some things need no learning period, and what a first release's baseline knew still counts."""
        inheritance = self.judge.inheritance if self.learning_began > self._age.learning_seconds else None
        needs_no_learning = is_among(news["terms"]["claim"], (Claim.BINDING, Claim.WATCH_LIST))
        for item in map(News.of, self._weightiest(news if inheritance else news[needs_no_learning]).tolist()):
            relation = self.tables.relation_at(item.relation, item.key)
            if relation is None:
                continue
            if item.terms.claim in (Claim.BINDING, Claim.WATCH_LIST):
                self.judge.consider(item, is_learning=inheritance is None)
            elif inheritance and (
                relation["standing"] < Standing.LEARNED or inheritance.would_have_reported(item)
            ):
                for address in (item.terms.client, item.terms.server):
                    host = self.tables.host(address)
                    if host is not None and not inheritance.knows_host(address):
                        host["is_newcomer"] = True
                if relation["standing"] == Standing.LEARNED:
                    set_standing(relation, Standing.NEW)
                self.judge.consider(item, is_learning=False)

    def note_attacks(self, incidents: list[Incident]) -> None:
        """A flood's source may be forged, and so says nothing of that host."""
        if self._age_reached < self._learning_ends:
            self._attacks |= {
                each.id: each for each in incidents if each.sources == 1 and each.category != "dos"
            }
            while len(self._attacks) > _MOST_ATTACKERS:
                self.distrust_attackers()
                self._attacks.clear()

    def distrust_attackers(self) -> None:
        """Unlearn what they began to do around their attacks. Of a rule's finding, only the changes."""
        relations = self.tables.rows("relations")
        for attack in self._attacks.values():
            source = address_words(attack.src_ip)
            start, end = attack.first_seen - _AROUND_AN_ATTACK, attack.last_seen + _AROUND_AN_ATTACK
            begun = is_address(relations["terms"]["client"], source) & (relations["terms"]["claim"] == 0)
            begun &= (relations["first_seen"] >= start) & (relations["first_seen"] <= end)
            begun &= relations["standing"] == Standing.LEARNED.value
            # What it went on doing for hours is its job, whatever else it did.
            is_change = is_among(relations["terms"]["action"], GRAVE_ACTIONS)
            is_its_job = (relations["last_seen"] > end) & (relations["worth"] >= _WINDOWS_OF_A_JOB)
            begun &= is_change & bool(attack.actions) | ~is_its_job
            relations["standing"][begun], relations["is_unsaved"][begun] = Standing.NEW, True
            host = self.tables.host(source)
            if host is not None and start <= host["first_seen"] and host["last_seen"] <= end:
                host["is_newcomer"] = host["is_unsaved"] = True

    def reports(self, model_version: int, close_all: bool) -> list[Incident]:
        incidents = []
        for story, is_closed in self._stories.due(self._age.clock, close_all):
            self.judge.verdicts.note(story)
            incidents.append(story.report(self._age.clock, model_version, is_closed))
        return incidents

    def apply(self, label: Label) -> None:
        if label.incident_id and self.judge.verdicts.apply(label, int(self._age.seconds)):
            self._stories.end(label.incident_id)
            self.judge.forget_judgements()

    def _name(self, address: Words) -> str:
        text = address_text(address)
        name = next((name for network, name in self._names if ip_address(text) in network), None)
        return f"{text} [{name}]" if name else text
