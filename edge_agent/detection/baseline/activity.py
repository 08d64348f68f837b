"""One sort of thing that a host has been doing, summed over the relations and the minutes that it took."""

from collections import Counter

from edge_agent.detection.baseline.concerns import Concern, Trigger, rank
from edge_agent.detection.baseline.news import Load, News, Terms
from feature_extractor.compiled.layout import SECOND
from feature_extractor.decode.packet import is_icmp
from feature_extractor.records.addresses import Words
from federation.protocol.incident import Severity

MOST_HOSTS_NAMED = 200
_MOST_RELATIONS = 96  # that a verdict can reach. A sweep of a whole role takes 33.
_MOST_SLICES = 60
# Chosen on the lab's sites: an update check is one call, or three with its retries.
_MANY_CALLS, _MANY_USES, _MUCH_SENT = 4, 20, 1_000_000
MANY_ATTEMPTS = 5  # hosts and ports. An engineer tries two or three.


class Activity:
    def __init__(self, concern: Concern, news: News, usual: Load) -> None:
        self.concern, self.first, self.usual = concern, news, usual
        self.last_ts, self.clock = news.last_ts, news.clock
        self.amounts: Counter[str] = Counter()
        self.load = Load()
        self.clients: dict[Words, None] = {}
        self.servers: dict[Words, None] = {}
        self.ports: set[int] = set()
        self.group_members: Counter[str] = Counter()  # clients and servers that were counted without names
        self.relations: dict[Terms, None] = {}
        self.timeline: Counter[int] = Counter()  # uses, by the second at which a slice starts
        self.is_settled = False  # its relations are tolerated, so what comes now is something else
        self.meters: list[str] = []
        self.evidence: dict[str, float] = {}
        self._slice_seconds = 1
        self._reassess()

    def add(self, news: News, relation: Terms, concern: Concern) -> None:
        """`relation` is as the tables hold it, perhaps with a group at one end."""
        if rank(concern.severity) > rank(self.concern.severity):
            self.concern = concern
        self.last_ts, self.clock = max(self.last_ts, news.last_ts), max(self.clock, news.clock)
        for name, amount in news.amounts.items():
            if amount:
                self.amounts[name] += amount
        self.load = self.load.at_least(news.load)
        self._name(
            "clients", self.clients, news.terms.client, relation.client_group and news.amounts["members"]
        )
        self._name(
            "servers", self.servers, news.terms.server, relation.server_group and news.amounts["members"]
        )
        if len(self.relations) < _MOST_RELATIONS:
            self.relations[relation] = None
            self.ports.add(news.dst_port if news.terms.app_protocol else news.terms.port)
        self._add_to_timeline(news.ts // SECOND, news.amounts["uses"])
        self._reassess()

    def _reassess(self) -> None:
        concern, is_triggered = self.concern, self._is_triggered()
        is_graver = is_triggered and rank(concern.then) > rank(concern.severity)
        self.severity: Severity | None = concern.then if is_graver else concern.severity
        self.may_grow = concern.trigger is not None and not is_triggered
        self.is_told_once = concern.is_told_once or rank(self.severity) < rank("high")

    def _name(self, end: str, hosts: dict[Words, None], host: Words, members: int) -> None:
        is_named = host not in hosts and len(hosts) < MOST_HOSTS_NAMED
        if is_named:
            hosts[host] = None
        self.group_members[end] += max(members - is_named, 0)

    def _add_to_timeline(self, second: int, uses: int) -> None:
        self.timeline[second - second % self._slice_seconds] += uses
        while len(self.timeline) > _MOST_SLICES:
            self._slice_seconds *= 2
            narrow, self.timeline = self.timeline, Counter()
            for start, count in narrow.items():
                self.timeline[start - start % self._slice_seconds] += count

    @property
    def client_count(self) -> int:
        return len(self.clients) + self.group_members["clients"]

    @property
    def server_count(self) -> int:
        return len(self.servers) + self.group_members["servers"]

    def _is_triggered(self) -> bool:
        amounts = self.amounts
        repeats = amounts["calls"] >= _MANY_CALLS or amounts["uses"] >= _MANY_USES
        match self.concern.trigger:
            case Trigger.REPEATS:
                return repeats or amounts["src_bytes"] >= _MUCH_SENT
            case Trigger.SPREADS:  # datagrams need no answer to be a channel
                sends_data = amounts["src_bytes"] > 0 and not is_icmp(self.first.protocol)
                return len(self.relations) >= MANY_ATTEMPTS or (sends_data and repeats)
            case Trigger.OUTPACES:
                return self.load.exceeds(self.concern.limit)
        return False
