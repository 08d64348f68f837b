"""What a coordinator tells its agents about a round."""

from typing import Literal

from pydantic import Field

from models.training.settings import Settings, TrainingSettings

Aggregation = Literal["robust", "fedavg", "encrypted"]


class Privacy(Settings):
    """Each agent clips its update to an L2 norm of `clip`, then adds Gaussian noise of `noise` times that."""

    clip: float = Field(1.0, gt=0)
    noise: float = Field(gt=0)
    delta: float = Field(1e-5, gt=0, lt=1)


class RoundSettings(Settings):
    training: TrainingSettings = TrainingSettings(epochs=1, fewest_steps=2000, batch_size=256)
    aggregation: Aggregation = "robust"
    quantize: bool = True  # int8 with error feedback; otherwise float32
    momentum: float = Field(0.0, ge=0, lt=1)  # share of the last round's step that is taken again
    privacy: Privacy | None = None

    def settings_without_effect(self) -> list[str]:
        """A line on each that is set, though a fleet has no use for it."""
        unused = {"balance": self.training.balance != "none", "class_counts": self.training.class_counts}
        why = "a lesson has two classes, and draws a fixed number of rows of each"
        return [
            f"rounds.training.{name} has no effect, since {why}: remove it"
            for name, is_set in unused.items()
            if is_set
        ]
