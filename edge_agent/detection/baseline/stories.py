"""The open stories of a site: which one a piece of news goes to, and when each is reported.

When many hosts do the same new thing at once they share one story, since they may all be forged, or all
have had the same update. So junk can neither flood the operator nor push a real story out.
"""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

from edge_agent.detection.baseline.activity import Activity
from edge_agent.detection.baseline.claims import names_only_a_victim
from edge_agent.detection.baseline.concerns import Concern, Trigger, rank
from edge_agent.detection.baseline.news import Load, News, Terms
from edge_agent.detection.baseline.story import LINGERING_SECONDS, STORY_SECONDS, Story
from edge_agent.detection.baseline.wording import Namer
from edge_agent.detection.evidence_table import EvidenceTable
from edge_agent.detection.open_cases import CROWD
from feature_extractor.compiled.layout import SECOND
from feature_extractor.records.addresses import Words
from feature_extractor.relations.tables import Claim

MAX_ACTIVITIES = 2048
MAX_STORIES = 256
# Of one kind in an hour, which is about what an operator can follow. Further hosts are a crowd.
_MOST_STORIES_AT_ONCE = 4


@dataclass(slots=True)
class _Filed:
    activity: Activity
    story: Story | None = None


def _weight(filed: _Filed) -> float:
    if filed.story:
        return 1 + rank(filed.activity.severity)
    amounts = filed.activity.amounts
    return 1 - 1 / (1 + amounts["calls"] + amounts["answered"])


class Stories:
    def __init__(self, name: Namer) -> None:
        self.open: list[Story] = []
        self._name = name
        self._activities: EvidenceTable[_Filed] = EvidenceTable(MAX_ACTIVITIES, _weight)
        self._by_host: dict[Words, Story] = {}
        self._begun: dict[Hashable, deque[int]] = {}  # when the latest stories of each kind began

    def file(self, concern: Concern, news: News, relation: Terms, usual: Load, is_newcomer: bool) -> Activity:
        """Add news to its activity, and that to a story if it has any severity by now."""
        terms, clock = news.terms, news.clock
        kind = concern.kind, concern.trigger, is_newcomer
        manner = () if concern.trigger is Trigger.SPREADS else (terms.service, terms.action)
        # Stations that fight over addresses are all told together, as are victims with no known culprit.
        who = names_only_a_victim(terms) if terms.claim == Claim.BINDING else terms.client
        own_key = kind, who, manner
        filed = self._current(own_key, clock) or _Filed(Activity(concern, news, usual))
        activity = filed.activity
        activity.add(news, relation, concern)
        if activity.severity is not None and (filed.story is None or filed.story.is_over(clock)):
            story = self._by_host.get(terms.client)
            if story and story.is_fresh(clock):
                filed.story = story
            elif crowd := self._crowd_for(filed, kind, (kind, manner, terms.server), is_newcomer):
                filed = crowd
                crowd.activity.add(news, relation, concern._replace(severity=activity.severity))
            else:
                filed.story = self._by_host[terms.client] = self.begin()
                self._begun.setdefault(kind, deque(maxlen=_MOST_STORIES_AT_ONCE)).append(clock)
        if filed.story:
            filed.story.include(filed.activity)
        self._activities.put(own_key, filed)
        return filed.activity

    def _crowd_for(
        self, filed: _Filed, kind: Hashable, same_deed: Hashable, is_newcomer: bool
    ) -> _Filed | None:
        """Another host's activity that this one is told with. If there is none, later ones may join this."""
        clock, begun = filed.activity.clock, self._begun.get(kind, deque())
        is_crowded = len(begun) == _MOST_STORIES_AT_ONCE and clock - begun[0] <= STORY_SECONDS * SECOND
        # A known host that does something grave is told of by itself, as long as there are only a few.
        is_minor = is_newcomer or rank(filed.activity.severity) < rank("high")
        keys = [same_deed] * (is_crowded or is_minor) + [(kind, CROWD)] * is_crowded
        for key in keys:
            other = self._current(key, clock)
            if other and other.story and other.story.is_fresh(clock):
                self._activities.put(key, other)
                return other
        for key in {same_deed, *keys}:
            self._activities.put(key, filed)
        return None

    def _current(self, key: Hashable, clock: int) -> _Filed | None:
        filed = self._activities.get(key)
        if filed is None or filed.activity.is_settled or (filed.story and filed.story.is_ended):
            return None
        if filed.story and not filed.activity.may_grow:  # evidence for a trigger may take all day to gather
            return None if filed.story.is_over(clock) else filed
        return filed if clock - filed.activity.clock <= LINGERING_SECONDS * SECOND else None

    def begin(self) -> Story:
        running = [story for story in self.open if not story.is_ended]
        if len(running) >= MAX_STORIES:
            min(running, key=lambda story: story.gravity).is_ended = True
        self.open.append(Story(self._name))
        return self.open[-1]

    def end(self, incident_id: str) -> None:
        """After a verdict, whatever the host does next is a new incident."""
        for story in self.open:
            story.is_ended |= story.id == incident_id

    def due(self, clock: int, close_all: bool) -> list[tuple[Story, bool]]:
        """The stories to report now, and whether each is closed."""
        due = [(story, close_all or story.is_over(clock)) for story in self.open]
        for story in [story for story, is_closed in due if is_closed]:
            story.is_ended |= close_all
            self.open.remove(story)
            host = story.activities[0].first.terms.client
            if self._by_host.get(host) is story:
                del self._by_host[host]
        return [(story, is_closed) for story, is_closed in due if is_closed or story.is_due(clock)]
