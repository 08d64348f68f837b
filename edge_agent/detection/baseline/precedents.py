"""The trusted relations that a new one resembles."""

from functools import cached_property

import numpy as np

from edge_agent.detection.baseline.news import Load, News
from edge_agent.detection.baseline.site_tables import Mask, Rows, SiteTables
from edge_agent.detection.grouping import where
from feature_extractor.relations.site import GROUP_SIZE
from feature_extractor.relations.tables import Purpose, Role, Standing
from models.normal.exchanges import is_group

# A verdict accepts one relation. Only this many verdicts on like relations speak for others too.
_VERDICTS_TO_GENERALISE = 3
_START_SECONDS = 900  # by when the connections that were already open have been heard
FIRST_UNPRIVILEGED_PORT = 1024
_IS_TRUSTED = np.isin(list(Standing), (Standing.LEARNED, Standing.ACCEPTED, Standing.EXPECTED))
_IS_TRUSTED_OR_TOLERATED = _IS_TRUSTED | np.equal(list(Standing), Standing.TOLERATED)


def pairs_in(relations: Rows) -> Rows:
    """How many pairs of hosts each stands for, at least."""
    return np.where(is_group(relations["terms"]), GROUP_SIZE, 1)


def count_hosts(relations: Rows) -> int:
    """How many hosts they stand for, where each is with another."""
    if not len(relations):
        return 0
    hosts, is_accepted = pairs_in(relations), relations["standing"] == Standing.ACCEPTED.value
    accepted = int(hosts[is_accepted].sum())
    return int(hosts[~is_accepted].sum()) + (accepted if accepted >= _VERDICTS_TO_GENERALISE else 0)


def peak_of(relations: Rows) -> Load:
    """The highest of any single pair."""
    peaks = relations["peak"][~is_group(relations["terms"])]
    return Load(float(peaks["uses"].max(initial=0)), float(peaks["bytes"].max(initial=0)))


def _with_role(relations: Rows, field: str, role: int) -> Rows:
    return where(relations, relations[field] == role) if len(relations) else relations


class Precedents:
    """What was excused is no precedent, so that the baseline cannot be led away step by step."""

    def __init__(self, tables: SiteTables, news: News) -> None:
        self._relations, self._columns, self._news = tables.rows("relations"), tables.term_columns, news
        self._standings, self._none = self._relations["standing"], self._relations[:0]
        is_strict = news.purpose == Purpose.LOGIN or news.server_role == Role.OUTSIDE
        self._trusts = _IS_TRUSTED if is_strict else _IS_TRUSTED_OR_TOLERATED
        own, columns = news.terms, self._columns
        self._is_of_client = columns.has_host("client", own.client, news.client_role)
        self._is_of_server = columns.has_host("server", own.server, news.server_role)
        if own.app_protocol:
            self._is_alike = columns.equal("app_protocol", own.app_protocol) & columns.equal(
                "action", own.action
            )
        else:
            self._is_alike = columns.equal("port", own.port) & columns.equal("protocol", own.protocol)

    @cached_property
    def of_client(self) -> Rows:
        """All that the client does, itself or as one of a group."""
        return self._trusted_among(self._is_of_client)

    @cached_property
    def of_pair(self) -> Rows:
        return self._trusted_among(self._is_of_client & self._is_of_server)

    @cached_property
    def dealings(self) -> Rows:
        """The pair's other requests in this protocol, even if they were only excused."""
        in_protocol = self._columns.equal("app_protocol", self._news.terms.app_protocol)
        alike = self._relations.compress(self._is_of_client & self._is_of_server & in_protocol)
        return where(alike, self._trusts[alike["standing"]] | (alike["standing"] == Standing.EXCUSED.value))

    @cached_property
    def of_service(self) -> Rows:
        """Everyone's uses of this service, with this action."""
        return self._trusted_among(self._is_alike)

    @cached_property
    def of_service_between_likes(self) -> Rows:
        """Those between hosts with the roles of these two."""
        return self.by_like_clients(self.at_like_servers(self.of_service))

    @cached_property
    def clients_own(self) -> Rows:
        """The client's uses of it, at any server."""
        return self._trusted_among(self._is_alike & self._is_of_client)

    @cached_property
    def servers_own(self) -> Rows:
        """Anyone's uses of it at this server."""
        return self._trusted_among(self._is_alike & self._is_of_server)

    def at_like_servers(self, relations: Rows) -> Rows:
        return _with_role(relations, "server_role", self._news.server_role)

    def by_like_clients(self, relations: Rows) -> Rows:
        return _with_role(relations, "client_role", self._news.client_role)

    @property
    def was_guessed_backwards(self) -> bool:
        """A connection of theirs was open when the site was first heard, and was taken backwards."""
        own, columns = self._news.terms, self._columns
        is_back = columns.has_host("client", own.server, 0) & columns.has_host("server", own.client, 0)
        back = self._trusted_among(is_back & columns.equal("protocol", own.protocol))
        is_early = back["is_guessed"] & (back["first_age"] < _START_SECONDS)
        return bool((is_early & (back["terms"]["port"] >= FIRST_UNPRIVILEGED_PORT)).any())

    def _trusted_among(self, chosen: Mask) -> Rows:
        """Standings are read before any row is copied, since most of those chosen may be junk."""
        (places,) = chosen.nonzero()
        if len(places):
            places = places[self._trusts.take(self._standings[places])]
        if not len(places):
            return self._none
        trusted = self._relations.take(places)
        return where(trusted, trusted["terms"]["claim"] == 0)
