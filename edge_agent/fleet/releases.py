"""Installs the coordinator's models, and tries its candidates in shadow."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from edge_agent.capture_loop import CaptureLoop
from edge_agent.fleet.identity import Identity
from edge_agent.fleet.keyring import Keyring
from edge_agent.fleet.state import FleetState
from edge_agent.learning.shadow import Tally, finding_on_normal, findings_on_labels
from feature_extractor.errors import InputError
from feature_extractor.records.batch import COLUMN_INDEX
from federation.protocol.health import one_line
from federation.protocol.messages import Candidate, NewModel, Report
from federation.protocol.rounds import Finding
from models.archive import NewerFormatError
from models.bundle import Bundle, split_parts
from models.inference import Classifier
from models.normal.model import PART as NORMAL_PART
from models.pretrained import shipped_bundle, validation_samples
from models.scores import score
from runtime.backoff import Backoff

log = logging.getLogger(__name__)


def model_path(state_dir: Path) -> Path:
    return state_dir / "model.bundle"


def last_good_model(state_dir: Path) -> Classifier:
    try:
        return Classifier(Bundle.load(model_path(state_dir)), _own_name(state_dir))
    except FileNotFoundError:
        pass
    except InputError as error:
        log.error("%s: using the shipped model until the coordinator sends its own", error)
    return Classifier(shipped_bundle(), _own_name(state_dir))


def _own_name(state_dir: Path) -> str:
    with suppress(InputError):  # the service reports a damaged identity
        if identity := Identity.load(state_dir):
            return identity.membership.name
    return ""


@dataclass
class _Trial:
    report: Report
    ends: float
    tally: Tally | None = None


class Releases:
    def __init__(self, state_dir: Path, state: FleetState, capture: CaptureLoop, keys: Keyring) -> None:
        self.keys = keys
        # `serial` is that of the release that we run; `offered_serial`, of the latest, usable or not.
        self.serial = state.release_serial if state.release_digest == capture.bundle.digest else 0
        self.offered_serial = self.serial
        self.needs_upgrade = False
        self.problem = self.disk_problem = ""
        self.last_trial = ""
        self._state_dir, self._state, self._capture = state_dir, state, capture
        self._trial: _Trial | None = None
        self._unsaved: Bundle | None = None
        self._save_retries = Backoff(2, 600)

    def refresh_keys(self) -> bool:
        """Whether our fleet key has changed. If so, a release that we could not open is worth another try."""
        changed = self.keys.refresh()
        if changed:
            self.offered_serial = self.serial
        return changed

    def install(self, model: NewModel) -> bool:
        """False if it is not newer than ours. One that we cannot use leaves ours in place."""
        if model.serial <= self.offered_serial or model.serial < self._state.release_serial:
            return False
        self.offered_serial, self.needs_upgrade, self.problem = model.serial, False, ""
        try:
            bundle = self._bundle(model)
            self.needs_upgrade = not set(bundle.schema.names) <= COLUMN_INDEX.keys()
            self._capture.use(Classifier(bundle, _own_name(self._state_dir)))
        except InputError as error:
            self.needs_upgrade |= isinstance(error, NewerFormatError)
            advice = ": upgrade Meterwatch on this gateway" * self.needs_upgrade
            self.problem = one_line(f"cannot use model version {model.version}: {error}{advice}")
            log.error("%s", self.problem)
            return True
        self.serial, self._trial = model.serial, None
        self._state.release_serial, self._state.release_digest = model.serial, bundle.digest
        log.info("now running model version %d", model.version)
        self._unsaved = bundle
        self._save_retries.reset()
        self.save(time.monotonic())
        return True

    def save(self, now: float) -> None:
        """Writes the installed model, if the disk has not allowed that yet."""
        if self._unsaved and self._save_retries.attempt(now):
            try:
                self._unsaved.save(model_path(self._state_dir))
                self._state.save(self._state_dir)
                self._unsaved, self.disk_problem = None, ""
            except OSError as error:
                self.disk_problem = f"cannot save the fleet's model ({error.strerror}): check the disk"

    def _bundle(self, model: NewModel) -> Bundle:
        if not model.attachment and model.digest == self._capture.bundle.digest:
            bundle = self._capture.bundle
        else:
            bundle = self.keys.opened(model.attachment, model.fleet_key)
        return bundle.with_weights(bundle.weights, model.version)  # a roll-back holds its parent's bytes

    def start_trial(self, candidate: Candidate, now: float) -> None:
        if candidate.round == self.last_trial or candidate.base_serial != self.offered_serial:
            return
        self.last_trial = candidate.round
        try:
            if candidate.base_serial != self.serial:
                raise InputError(self.problem)
            self._trial = self._tried(candidate, now)
            log.info("running model version %d in shadow for %.0f s", candidate.version, candidate.seconds)
        except InputError as error:
            self._trial = _Trial(Report(round=candidate.round, problem=one_line(error)), now)

    def _tried(self, candidate: Candidate, now: float) -> _Trial:
        current = self._capture.classifier
        base, (total, sent) = current.bundle, split_parts(candidate.attachment)
        parts, sealed, unread = self.keys.opened_parts(sent), b"", {}
        if total:
            try:
                lessons = self.keys.decrypted(base, candidate.tasks, total)
                parts, sealed = parts | lessons, self.keys.sealed(lessons)
            except InputError as error:  # one gateway can spoil a sum, and the votes do not depend on it
                finding = Finding(problem=one_line(error))
                unread = {task.name: finding for task in candidate.tasks if task.kind == "lesson"}
        with self._capture.samples() as store:
            labelled = store.labelled(base.schema)
        tried = replace(base, parts={**base.parts, **parts})
        tally = self._capture.start_trial(Classifier(tried, _own_name(self._state_dir)))
        findings = findings_on_labels(current, tally.with_part, labelled)
        scores = None
        if sealed and findings:  # the coordinator cannot read the lessons, so we validate them for it
            validation = validation_samples()
            scores = score(base, validation)
            for name, finding in findings.items():
                finding.scores = score(tally.with_part[name].bundle, validation)
        if normal := parts.get(NORMAL_PART):
            findings[NORMAL_PART] = finding_on_normal(
                base.parts.get(NORMAL_PART), normal, self._capture.exchanges()
            )
        report = Report(round=candidate.round, findings=findings | unread, scores=scores, attachment=sealed)
        return _Trial(report, now + candidate.seconds, tally)

    def finished_trial(self, now: float) -> Report | None:
        trial = self._trial
        if trial is None or now < trial.ends:
            return None
        self._trial = None
        self._capture.end_trial()
        return trial.tally.completed(trial.report) if trial.tally else trial.report
