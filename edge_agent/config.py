"""The agent's config file. docs/configuration.md describes each key."""

from datetime import time
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator

from runtime.detection_settings import DetectionSettings
from runtime.feeds.settings import FeedSettings
from runtime.settings import ConfigPath, Section, ServiceConfig, Share, default_state_dir


class CaptureConfig(Section):
    interfaces: list[str] = Field(default=[])
    filter: Annotated[str, AfterValidator(lambda text: " ".join(text.split()))] = ""  # any kind of space
    buffer_mb: int = Field(16, ge=8, le=1024)  # less would overflow before a stall is noticed
    evidence_mb: NonNegativeFloat = 0  # off, since packets hold readings and passwords


class TrainingConfig(Section):
    when: Literal["idle", "always", "never"] = "idle"
    max_cpu_share: Share = 0.5  # of the whole machine, the trainer aside
    max_packets_per_second: PositiveFloat = 2000
    max_celsius: float = 75
    window: tuple[time, time] | None = None  # local time; it may span midnight
    settle_seconds: NonNegativeFloat = 10
    quarantine_hours: NonNegativeFloat = 6  # before unflagged traffic is presumed normal
    niceness: int = Field(19, ge=0, le=19)


class AgentConfig(ServiceConfig):
    service = "agent"

    state_dir: ConfigPath = default_state_dir(service)
    fleet_key: ConfigPath | None = None  # for encrypted aggregation
    outbox_incidents: PositiveInt = 20_000
    outbox_operations: PositiveInt = 1_000_000  # about 15 MB
    outbox_audit_events: PositiveInt = 50_000  # that an earlier release left waiting
    capture: CaptureConfig = CaptureConfig()
    detection: DetectionSettings = DetectionSettings()
    training: TrainingConfig = TrainingConfig()
    feeds: FeedSettings = FeedSettings()

    @field_validator("feeds")
    @classmethod
    def _alerts_only(cls, feeds: FeedSettings) -> FeedSettings:
        if feeds.carries_events or feeds.console_url:
            raise ValueError("`events` and `console_url` belong in the coordinator's feeds")
        return feeds

    @property
    def samples_dir(self) -> Path:
        return self.state_dir / "samples"
