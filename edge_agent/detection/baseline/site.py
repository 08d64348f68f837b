"""Picks the records that may hold news, and shows them to each part of the baseline."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.baseline.findings import Anomalies
from edge_agent.detection.baseline.novelty import Novelty
from edge_agent.detection.baseline.roster import Mask, Roster
from edge_agent.detection.baseline.silence import Silence
from edge_agent.detection.baseline.volumes import Volumes
from edge_agent.detection.grouping import fingerprints
from edge_agent.detection.settings import DetectionSettings
from edge_agent.detection.site_age import TICK, SiteAge
from feature_extractor.columns import COLUMNS
from feature_extractor.compiled.layout import SECOND
from feature_extractor.records import RecordBatch
from feature_extractor.windows.live import LONGEST_REST

_METERING_COLUMNS = [name for name in COLUMNS if name.startswith("meter_")]
_LASTING_SECONDS = 10
_LARGE_BYTES = 1_000_000


class Baseline:
    def __init__(self, settings: DetectionSettings, age: SiteAge) -> None:
        self.docket = Anomalies()
        self._age, self._ports, self._checked = age, list(settings.metering.ports), 0
        self._novelty = Novelty(age, self.docket)
        self._volumes = Volumes(age, self.docket, settings.volume_factor)
        self._silence = Silence(age, self.docket, settings.silent_meters)

    @property
    def rosters(self) -> dict[str, Roster]:
        return {"facts": self._novelty.facts, "hosts": self._volumes.hosts, "meters": self._silence.meters}

    def examine(
        self, records: RecordBatch, flagged: Mask, attackers: Collection[int], claims: NDArray[Any]
    ) -> None:
        """One tick or less. Nothing is learned from `flagged` records, or from `attackers`' others."""
        if len(claims):
            self._novelty.examine_claims(claims)
        if len(records):
            news = records[np.flatnonzero(self._may_hold_news(records) & ~flagged)]
            if len(news):
                self._examine_news(news, attackers)
        if self._age.clock // TICK != self._checked and not self._age.is_learning:
            self._checked = self._age.clock // TICK
            self._silence.check(records.now - (records.clock - self._age.clock) / SECOND)

    def accept(self, incident_id: str) -> None:
        self._novelty.accept(incident_id)
        self._volumes.accept(incident_id)

    @staticmethod
    def _may_hold_news(records: RecordBatch) -> Mask:
        """A link's first connection in each tick stands for the rest, unless they are long or large."""
        rows, seconds, rest = records.connections, records.column("seconds"), records.column("link_rest")
        into_tick = np.maximum(rows["ts"] // SECOND % (TICK // SECOND), 1)
        is_first = (rest >= into_tick - 1) | (records.column("link_proven") == 0) & (rows["dst_bytes"] > 0)
        return (
            is_first | (seconds > _LASTING_SECONDS) | (rows["src_bytes"] + rows["dst_bytes"] > _LARGE_BYTES)
        )

    def _examine_news(self, news: RecordBatch, attackers: Collection[int]) -> None:
        rows = news.connections
        # A forged source neither gets an answer through nor comes back.
        is_real = (news.column("accepted") > news.column("half_open")) | (
            news.column("link_rest") < LONGEST_REST
        )
        is_real &= (rows["src_bytes"] > 0) & (news.column("solicited") == 0)
        news = news[is_real & ~np.isin(fingerprints(rows["src"]), list(attackers))]
        if not len(news):
            return
        is_metering = np.isin(news.connections["service_port"], self._ports)
        self._silence.hear(news.connections[is_metering | news.select(_METERING_COLUMNS).any(axis=1)])
        begun = news[news.column("midstream") + news.column("reversed") == 0]
        self._novelty.examine(begun, self._volumes.knows(begun))
        self._volumes.examine(news)
