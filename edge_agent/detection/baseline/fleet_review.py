"""Holds what the baseline has learned against the fleet's model of normal, and gives that model its samples.

The model only adds incidents. It covers a site's first day, and an intruder who was there before it.
"""

import math
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from edge_agent.detection.baseline.fleet_concerns import COMPUTERS, concern_of
from edge_agent.detection.baseline.news import Load, News, Terms
from edge_agent.detection.baseline.site_exchanges import SETTLING_SECONDS, site_exchanges
from edge_agent.detection.baseline.site_tables import Mask, Rows, SiteTables, set_standing
from edge_agent.detection.baseline.stories import Stories
from edge_agent.detection.baseline.story import STORY_SECONDS
from edge_agent.detection.grouping import fingerprints, is_among, mixed
from feature_extractor.compiled.layout import SECOND
from feature_extractor.decode.packet import TCP
from feature_extractor.relations.tables import WINDOW, Standing
from models.normal.exchanges import Exchanges, is_everyday, is_group, is_serious, kinds_of
from models.normal.model import NormalModel
from models.normal.shares import Check

_REVIEW_SECONDS = 60
_MOST_AT_ONCE = 256  # relations told in one review. The rest wait for the next.
_TRAITS = ("is_delivered", "is_lone_meter", "is_search")
_OPEN_TO_DOUBT = (Standing.LEARNED, Standing.EXCUSED)
_TRUSTED = (*_OPEN_TO_DOUBT, Standing.ACCEPTED, Standing.EXPECTED)
_MAY_PROVE_ROUTINE = (Check.SEARCH, Check.LONE_METER, Check.SERVICE)
_OF_OUTLINE = [*_MAY_PROVE_ROUTINE, Check.SERIOUS_SERVICE, Check.SERIOUS_KIND]


def _outlines(exchanges: Exchanges) -> Rows:
    """A positive digest of what each is, whatever its amounts. It changes when an end has another role."""
    digests = mixed(kinds_of(exchanges), exchanges["service"])
    for trait in (is_everyday(exchanges), *(exchanges[name] for name in _TRAITS)):
        digests = mixed(digests, trait)
    return np.abs(digests) | 1


def _is_old_news(relations: Rows, exchanges: Exchanges, age: int) -> Mask:
    """Its client was reported for the same with another host, in a story that is over.

    For what is not serious, it is enough that any client was.
    """
    clients = np.where(is_serious(exchanges), fingerprints(relations["terms"]["client"]), 0)
    habits = mixed(mixed(clients, kinds_of(exchanges)), exchanges["service"])
    was_reported = is_among(relations["standing"], (Standing.TOLERATED, Standing.ACCEPTED))
    return np.isin(habits, habits[was_reported & (age - relations["first_age"] > STORY_SECONDS)])


class FleetReview:
    def __init__(self, tables: SiteTables, stories: Stories, is_foreseen: Callable[[News], bool]) -> None:
        self.model: NormalModel | None = None
        self._tables, self._stories, self._is_foreseen = tables, stories, is_foreseen
        self._age, self._next_review = 0, -math.inf

    def exchanges(self) -> Exchanges:
        """To train on. What was reported is left out, unless it was judged harmless."""
        self._tables.refresh_roles()
        relations = self._tables.rows("relations")
        is_trusted = is_among(relations["standing"], _TRUSTED) & (relations["terms"]["claim"] == 0)
        return site_exchanges(self._tables, self._age)[is_trusted]

    def next_pause(self, age: float) -> float:
        """The age by which it must look again, if a replay is to judge a first day as an agent does."""
        return (age // WINDOW + 1) * WINDOW if self.model else math.inf

    def review(self, age: float, clock: int, is_last: bool) -> None:
        self._age = int(age)
        if self.model is None or (age < self._next_review and not is_last):
            return
        self._next_review = age + _REVIEW_SECONDS
        if not self._findings(self.model, site_exchanges(self._tables, self._age)).any():
            return
        self._tables.refresh_roles()
        relations, exchanges = self._tables.rows("relations"), site_exchanges(self._tables, self._age)
        is_old_news = _is_old_news(relations, exchanges, self._age)
        checks, slots = self._findings(self.model, exchanges).nonzero()
        gravest = dict(zip(slots, map(Check, checks.tolist()), strict=True))  # the last of each slot stays
        due = (slot for slot in sorted(gravest) if self._has_settled(relations[slot], gravest[slot]))
        for slot in islice(due, _MOST_AT_ONCE):
            relation, exchange = relations[slot], exchanges[slot : slot + 1]
            news = self._news_of(relations[slot : slot + 1], clock)
            if self._is_foreseen(news):
                relation["vetted"], relation["is_unsaved"] = -_outlines(exchange)[0], True
                continue
            set_standing(relation, Standing.TOLERATED)
            # A group's first members have relations of their own, and are told of by name.
            if not (is_old_news[slot] or is_group(relation["terms"])):
                concern, usual = concern_of(gravest[slot], self.model, relation, exchange)
                self._stories.file(concern, news, news.terms, usual, is_newcomer=False)

    def _findings(self, model: NormalModel, exchanges: Exchanges) -> Mask:
        """A row for each check, and a column for each relation.

        A relation keeps the outline with which it passed, so that no later release can make it unusual but
        for its amounts. The outline's negative marks one that the operator's settings allow.
        """
        relations, outlines = self._tables.rows("relations"), _outlines(exchanges)
        is_open = is_among(relations["standing"], _OPEN_TO_DOUBT) & (relations["terms"]["claim"] == 0)
        is_open &= relations["vetted"] != -outlines
        failures, has_passed = model.failures(exchanges) & is_open, relations["vetted"] == outlines
        passes = is_open & ~has_passed & ~failures[_OF_OUTLINE].any(axis=0)
        relations["vetted"][passes], relations["is_unsaved"][passes] = outlines[passes], True
        failures[_OF_OUTLINE] &= ~has_passed
        return failures & model.counts(exchanges)

    def _has_settled(self, relation: Any, check: Check) -> bool:
        """Both ends have had time to show their roles, and a lesser oddity to prove the site's routine."""
        if check in _MAY_PROVE_ROUTINE and self._age - relation["first_age"] < SETTLING_SECONDS:
            return False
        hosts = [self._tables.host(relation["terms"][end].item()) for end in ("client", "server")]
        return not any(
            host is not None
            and host["role"] in COMPUTERS
            and not host["is_named"]
            and self._age - host["first_age"] < SETTLING_SECONDS
            for host in hosts
        )

    def _news_of(self, rows: Rows, clock: int) -> News:
        relation = rows[0]
        terms, uses = Terms(*relation["terms"].item()), int(relation["uses"])
        return News(
            terms=terms,
            amounts={
                "uses": uses,
                "calls": uses,
                "connections": uses,
                "answered": int(relation["is_answered"]),
            },
            load=Load(*relation["peak"].item()),
            ts=int(relation["first_seen"]) * SECOND,
            last_ts=(int(relation["last_seen"]) + 1) * SECOND,
            clock=clock,
            age=self._age,
            dst_port=int(relation["server_port"]),
            protocol=terms.protocol or TCP,
            purpose=int(self._tables.purposes_of(rows["terms"])[0]),
            client_role=int(relation["client_role"]),
            server_role=int(relation["server_role"]),
        )
