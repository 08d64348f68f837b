"""The evidence of one scan, flood or break-in: what its records have in common, and how sure the model is."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from edge_agent.detection.attack_kinds import Kind, guessed_password, name_attack, taught_attack
from edge_agent.detection.case import Case, Finding
from edge_agent.detection.explanation import driving_features
from edge_agent.detection.grouping import Rows, sample_by_weight
from edge_agent.detection.threats import LIMITS, VERSION_SCAN_PROTOCOLS, Threat
from feature_extractor.columns import COLUMNS
from feature_extractor.records.batch import COLUMN_INDEX
from federation.protocol.incident import Category
from models.inference import Classifier, is_flagged
from models.schema import NORMAL, TRAFFIC_CLASSES, Floats

_TYPICAL_ROWS = 16  # of each batch
_SCAN_SIGNS = {"link_protocols": VERSION_SCAN_PROTOCOLS, "names_scanner": 1}  # and from what value they show
_HEADER_BYTES = 60  # of a packet, about


class AttackCase(Case):
    def __init__(self, threat: Threat, classifier: Classifier, lesson: int) -> None:
        """`lesson` says which of the classifier's lessons flagged a threat that was taught."""
        super().__init__(LIMITS[threat].seconds)
        self._threat, self._classifier = threat, classifier
        self._taught = classifier.lessons[lesson] if threat >= Threat.TAUGHT else None
        self._flagged, self._suspicion = 0, 0.0
        self._feature_sums, self._total_share = np.zeros(len(COLUMNS)), 0.0
        self._flagged_example = np.zeros(len(COLUMNS), np.float32)
        self._scan_signs = dict.fromkeys(_SCAN_SIGNS, 0.0)  # the highest value of each
        self._accepted_login: Any = None

    def add(
        self,
        connections: NDArray[Any],
        is_new: NDArray[np.bool_],
        volumes: NDArray[np.int64],
        features: Floats,
        rows: Rows,
    ) -> None:
        """`rows` are the connections' places in `features`, which is too large to copy for each case."""
        shares = self._shares(volumes)
        self.tally.add(connections, is_new, volumes, shares)
        typical = features[rows[sample_by_weight(shares, _TYPICAL_ROWS)]]
        self._feature_sums += typical.mean(axis=0) * shares.sum()
        self._total_share += shares.sum()
        if self._threat == Threat.SCAN:
            for name, highest in self._scan_signs.items():
                self._scan_signs[name] = max(highest, float(features[rows, COLUMN_INDEX[name]].max()))
        elif self._threat == Threat.GUESSING and self._accepted_login is None:
            accepted = connections[features[rows, COLUMN_INDEX["login_accepted"]] > 0]
            self._accepted_login = accepted[0] if len(accepted) else None

    def add_verdicts(self, features: Floats, rows: Rows, probabilities: Floats) -> None:
        flagged = is_flagged(probabilities)
        if count := int(flagged.sum()):
            self._flagged += count
            self._suspicion += count - float(probabilities[:, NORMAL][flagged].sum())
            self._flagged_example = features[rows[flagged][count // 2]].copy()

    def _shares(self, volumes: NDArray[np.int64]) -> NDArray[np.float64]:
        """Each record's say in the attack's name. A flood is named for its bytes, not for noise beside it."""
        if self._threat != Threat.FLOOD:
            return np.ones(len(volumes))
        packets, _, payload, _ = volumes.T
        return 1.0 + payload + _HEADER_BYTES * packets

    def finding(self) -> Finding:
        category, kind = self._name()
        evidence = self._driving_features() if self._flagged else {}
        if self._accepted_login is not None:
            evidence["login_accepted"] = 1
        evidence |= {name: value for name, value in self._scan_signs.items() if value >= _SCAN_SIGNS[name]}
        confidence, judge = (self._suspicion / self._flagged, "classifier") if self._flagged else (1, "rules")
        return Finding(cast(Category, category), *kind, confidence, evidence, judge=judge)

    def _name(self) -> tuple[str, Kind]:
        if self._taught:
            lesson = self._taught.lesson
            return lesson.traffic_class, taught_attack(lesson.traffic_class, lesson.title, self.tally)
        category = TRAFFIC_CLASSES[Threat.SCAN if self._threat == Threat.PING_SWEEP else self._threat]
        if self._accepted_login is not None:
            return category, guessed_password(self.tally, self._accepted_login)
        typical = dict(zip(COLUMNS, (self._feature_sums / self._total_share).tolist(), strict=True))
        return category, name_attack(self._threat, self.tally, typical)

    def _innocence(self, rows: Floats) -> Floats:
        if self._taught:
            return 1 - self._taught.confidence(rows)
        return self._classifier.probabilities(rows)[:, NORMAL]

    def _driving_features(self) -> dict[str, float]:
        example = self._flagged_example[self._classifier.places_in_record]
        return driving_features(self._innocence, self._classifier.names, example)
