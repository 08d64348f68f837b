"""Answers an invitation to a round: trains while the gateway is idle, and submits the update."""

import logging
from contextlib import suppress
from dataclasses import dataclass

from edge_agent.capture_loop import CaptureLoop
from edge_agent.config import AgentConfig, TrainingConfig
from edge_agent.fleet.releases import Releases
from edge_agent.learning.idleness import Idleness
from edge_agent.learning.round_data import rows_to_teach
from edge_agent.learning.trainer import Trainer, has_torch
from edge_agent.learning.training_process import Job, Result
from feature_extractor.errors import InputError
from feature_extractor.system.files import write_atomically
from federation.learning.part_training import SiteData
from federation.protocol.health import TrainingState, one_line
from federation.protocol.messages import Decline, Invitation, Update
from models.archive import pack, unpacked
from models.schema import NORMAL, Floats

log = logging.getLogger(__name__)


@dataclass
class _Round:
    invitation: Invitation
    deadline: float
    idleness: Idleness
    trainer: Trainer | None = None


class Participation:
    def __init__(self, config: AgentConfig, capture: CaptureLoop, releases: Releases) -> None:
        self.can_train = config.training.when != "never" and has_torch()
        self.last_round = ""
        self._config, self._capture, self._releases = config, capture, releases
        self._limits = config.training
        self._round: _Round | None = None
        self._residual_path = config.state_dir / "residual"

    @property
    def state(self) -> TrainingState:
        if self._round is None:
            return "resting" if self.can_train else "unavailable"
        if self._round.trainer is None:
            return "waiting"
        return "paused" if self._round.trainer.paused else "training"

    @property
    def why_busy(self) -> str | None:
        """What keeps us from training now."""
        return self._round.idleness.why_busy if self._round else None

    def use(self, limits: TrainingConfig) -> None:
        """Other limits on when to train, which hold for a round under way too."""
        self._limits = limits
        if self._round:
            self._round.idleness.limits = limits

    def invite(self, invitation: Invitation, now: float) -> None:
        if invitation.round != self.last_round and invitation.base_serial >= self._releases.serial:
            self.cancel()
            self.last_round = invitation.round
            self._round = _Round(invitation, now + invitation.seconds, Idleness(self._limits))

    def step(self, now: float) -> Update | Decline | None:
        round_ = self._round
        if round_ is None:
            return None
        if now > round_.deadline or round_.invitation.base_serial < self._releases.serial:
            log.info("the round ended while we were %s", self.state)
            self.cancel()
            return None
        try:
            return self._advance(round_, now)
        except (InputError, OSError) as error:
            log.warning("sitting this round out: %s", error)
            self.cancel()
            return Decline(round=round_.invitation.round, reason=one_line(error))

    def cancel(self) -> None:
        if self._round and self._round.trainer:
            self._round.trainer.cancel()
        self._round = None

    def _advance(self, round_: _Round, now: float) -> Update | None:
        invitation = round_.invitation
        if not self.can_train:
            raise InputError("training is switched off or not installed")
        if invitation.base_serial > self._releases.offered_serial:
            return None  # the model is on its way
        if invitation.base_serial != self._releases.serial:
            raise InputError(self._releases.problem)
        own_cpu = round_.trainer.cpu_seconds if round_.trainer else 0
        idle = round_.idleness.is_idle(now, self._capture.readings.packets, own_cpu)
        if round_.trainer is None:
            if idle:
                round_.trainer = Trainer(self.job_for(invitation), self._config.training.niceness)
            return None
        round_.trainer.pause(not idle)
        result = round_.trainer.result()
        return self._finish(round_, result) if result else None

    def job_for(self, invitation: Invitation) -> Job:
        classifier, tasks = self._capture.classifier, invitation.tasks
        bundle = classifier.bundle
        with self._capture.samples() as store:
            local, labelled = store.training_samples(bundle.schema), store.labelled(bundle.schema)
        log.info("training from version %d, with %d local samples", bundle.version, len(local))
        taught = rows_to_teach(tasks, classifier, labelled)
        data = SiteData(bundle, local[local.labels == NORMAL], taught, self._capture.exchanges())
        return Job(tasks, data, invitation.settings, self._residuals(), self._releases.keys.held)

    def _finish(self, round_: _Round, result: Result) -> Update:
        self._round = None
        with suppress(OSError):  # a full disk need not cost us the round
            write_atomically(self._residual_path, pack("residual", {}, result.residuals), 0o600)
        log.info("trained, and sending an update of %d bytes", len(result.update))
        settings = round_.invitation.settings
        return Update(
            round=round_.invitation.round,
            samples=0 if settings.privacy or settings.aggregation == "encrypted" else result.samples,
            attachment=result.update,
        )

    def _residuals(self) -> dict[str, Floats]:
        """What rounding lost of the last update. Without it we lose a little precision, no more."""
        try:
            with unpacked("residual", self._residual_path.read_bytes()) as (_, arrays):
                return arrays
        except (FileNotFoundError, InputError):
            return {}
