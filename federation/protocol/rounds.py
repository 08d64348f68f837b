"""The messages of federated rounds, shadow trials and model releases."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from federation.learning.settings import RoundSettings
from federation.learning.tasks import Task
from federation.protocol.health import Count, Text
from federation.protocol.label import TrafficClass
from federation.protocol.message_base import Message, Name, Small, Submission
from models.scores import Scores


class LearningStatus(BaseModel):
    """The part of a heartbeat that tells which model a gateway runs, and which round it knows of."""

    model_version: Small
    model_digest: Name
    release_serial: Count  # of the latest release that the gateway has installed, or cannot use
    can_train: bool
    bundle_format: Small = 1  # the newest that it reads
    fleet_key: Name | None = None
    round: Name = ""  # the last that it was invited to
    trial: Name = ""  # the round whose candidate it was last given


class Update(Submission):
    """The attachment is its changes to the parts that the round trains."""

    kind: Literal["update"] = "update"
    round: Name
    samples: Small = 0  # 0 where the count is private


class Decline(Submission):
    kind: Literal["decline"] = "decline"
    round: Name
    reason: Text


class Finding(BaseModel, allow_inf_nan=False):
    """What one part of a candidate changes, when it alone is added to the current model.

    For the model of normal, `records` counts the site's exchanges and `flagged` those newly unusual.
    """

    flagged: Count = 0  # further records of the gateway's traffic
    hidden: Count = 0  # records of attacks that were labelled there, and are no longer flagged
    records: Count = 0  # of the label that it was taught from, at the gateway that holds that
    learned: Count = 0  # how many of those it judges as labelled
    scores: Scores | None = None  # on the validation set, after an encrypted round
    problem: Text = ""  # what else is wrong with a part that the coordinator cannot read


class Report(Submission, allow_inf_nan=False):
    """How a candidate did in shadow. After an encrypted round, the attachment is its lessons, sealed."""

    kind: Literal["report"] = "report"
    round: Name
    problem: Text = ""
    records: Count = 0
    flagged_by_current: Count = 0
    flagged_by_candidate: Count = 0
    scores: Scores | None = None  # of the current model, after an encrypted round
    findings: dict[Name, Finding] = Field(default={}, max_length=64)  # by the name of the part


class LabelState(BaseModel):
    id: Name
    records: Small  # that there are to teach
    learned: Small  # of those, how many the gateway's model judges as labelled
    services: list[Annotated[int, Field(ge=0, lt=1 << 24)]] = Field(default=[], max_length=5)
    imported: TrafficClass | None = None  # set if it stands for imported samples


class LabelProgress(Submission):
    """How the model that a gateway runs judges the records of all its labels. Sent when that changes."""

    kind: Literal["label-progress"] = "label-progress"
    model_version: Small
    labels: list[LabelState] = Field(max_length=2048)


class Invitation(Message):
    kind: Literal["invitation"] = "invitation"
    round: Name
    base_serial: Count
    seconds: float  # until the deadline: a gateway's clock may be wrong
    settings: RoundSettings
    tasks: list[Task] = Field(default=[])


class Candidate(Message):
    """The attachment is the trained parts, or with `fleet_key` a sum of lessons, and sealed votes."""

    kind: Literal["candidate"] = "candidate"
    round: Name
    version: Small
    base_serial: Count
    seconds: float
    tasks: list[Task] = Field(default=[])
    contributors: list[str] = Field(default=[])
    fleet_key: Name | None = None


class NewModel(Message):
    """The attachment is a bundle, or empty if the gateway runs that one. `fleet_key` seals its network."""

    kind: Literal["model"] = "model"
    version: Small
    serial: Count
    digest: Name
    fleet_key: Name | None = None
    spread_seconds: float = 0  # answer at a random moment within this time
