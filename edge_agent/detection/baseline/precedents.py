"""The trusted relations that a new one resembles."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from edge_agent.detection.baseline.news import Load, News
from edge_agent.detection.baseline.site_tables import Mask, Rows, is_address
from edge_agent.detection.grouping import where
from feature_extractor.relations.site import GROUP_SIZE
from feature_extractor.relations.tables import Purpose, Role, Standing

# A verdict accepts one relation. Only this many verdicts on like relations speak for others too.
_VERDICTS_TO_GENERALISE = 3
_START_SECONDS = 900  # by when the connections that were already open have been heard
FIRST_UNPRIVILEGED_PORT = 1024
_IS_TRUSTED = np.isin(list(Standing), (Standing.LEARNED, Standing.ACCEPTED, Standing.EXPECTED))
_IS_TRUSTED_OR_TOLERATED = _IS_TRUSTED | np.equal(list(Standing), Standing.TOLERATED)


def count_hosts(relations: Rows) -> int:
    """How many hosts they stand for, where each is with another."""
    if not len(relations):
        return 0
    terms, is_accepted = relations["terms"], relations["standing"] == Standing.ACCEPTED.value
    hosts = np.where(terms["client_group"] | terms["server_group"], GROUP_SIZE, 1)
    accepted = int(hosts[is_accepted].sum())
    return int(hosts[~is_accepted].sum()) + (accepted if accepted >= _VERDICTS_TO_GENERALISE else 0)


def peak_of(relations: Rows) -> Load:
    """The highest of any single pair."""
    terms = relations["terms"]
    peaks = relations["peak"][(terms["client_group"] | terms["server_group"]) == 0]
    return Load(float(peaks["uses"].max(initial=0)), float(peaks["bytes"].max(initial=0)))


def _among(relations: Rows, test: Callable[[Rows], Mask]) -> Rows:
    """Most often there are none, and numpy takes as long over none as over a hundred."""
    return where(relations, test(relations)) if len(relations) else relations


class Precedents:
    """What was excused is no precedent, so that the baseline cannot be led away step by step."""

    def __init__(self, relations: Rows, news: News) -> None:
        self._relations, self._news, self._terms = relations, news, news.terms
        is_strict = news.purpose == Purpose.LOGIN or news.server_role == Role.OUTSIDE
        self._trusts = _IS_TRUSTED if is_strict else _IS_TRUSTED_OR_TOLERATED

    @cached_property
    def _is_of_client(self) -> Mask:
        terms, role = self._relations["terms"], self._news.client_role
        return is_address(terms["client"], self._terms.client) | (terms["client_group"] == (role or -1))

    @cached_property
    def of_client(self) -> Rows:
        """All that the client does, itself or as one of a group."""
        return self._trusted_among(self._is_of_client)

    @cached_property
    def of_pair(self) -> Rows:
        return _among(self.of_client, self.has_server)

    @cached_property
    def dealings(self) -> Rows:
        """The pair's other requests in this protocol, even if they were only excused."""
        is_alike = self._is_of_client & (self._relations["terms"]["app_protocol"] == self._terms.app_protocol)
        alike = self._relations.compress(is_alike)
        is_usual = self._trusts[alike["standing"]] | (alike["standing"] == Standing.EXCUSED.value)
        return alike.compress(is_usual & self.has_server(alike))

    @cached_property
    def of_service(self) -> Rows:
        """Everyone's uses of this service, with this action."""
        return self._trusted_among(self._is_alike(self._relations))

    @cached_property
    def clients_own(self) -> Rows:
        """The client's uses of it, at any server."""
        return _among(self.of_client, self._is_alike)

    @cached_property
    def servers_own(self) -> Rows:
        """Anyone's uses of it at this server."""
        return _among(self.of_service, self.has_server)

    def at_like_servers(self, relations: Rows) -> Rows:
        return _among(relations, lambda rows: rows["server_role"] == self._news.server_role)

    def by_like_clients(self, relations: Rows) -> Rows:
        return _among(relations, lambda rows: rows["client_role"] == self._news.client_role)

    @property
    def was_guessed_backwards(self) -> bool:
        """A connection of theirs was open when the site was first heard, and was taken backwards."""
        relations, own = self._relations, self._terms
        is_early = relations["is_guessed"] & (relations["first_age"] < _START_SECONDS)
        early = self._trusted_among(is_early)
        terms = early["terms"]
        is_back = is_address(terms["client"], own.server) & is_address(terms["server"], own.client)
        is_unnamed = (terms["protocol"] == own.protocol) & (terms["port"] >= FIRST_UNPRIVILEGED_PORT)
        return bool((is_back & is_unnamed).any())

    def has_server(self, relations: Rows) -> Mask:
        terms, role = relations["terms"], self._news.server_role
        return is_address(terms["server"], self._terms.server) | (terms["server_group"] == (role or -1))

    def _trusted_among(self, chosen: Mask) -> Rows:
        """Standings are read before any row is copied, since most of those chosen may be junk."""
        (places,) = chosen.nonzero()
        places = places[self._trusts.take(self._relations["standing"][places])]
        if not len(places):
            return self._relations[:0]
        return self._relations.take(places[self._relations["terms"]["claim"][places] == 0])

    def _is_alike(self, relations: Rows) -> Mask:
        terms, own = relations["terms"], self._terms
        if own.app_protocol:
            return (terms["app_protocol"] == own.app_protocol) & (terms["action"] == own.action)
        return (terms["port"] == own.port) & (terms["protocol"] == own.protocol)
