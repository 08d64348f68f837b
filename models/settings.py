"""How to train. Free of torch, so that a coordinator can send these to its agents."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Balance = Literal["none", "weights", "gan"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class TrainingSettings(Settings):
    epochs: int = Field(20, ge=1, le=10_000)
    batch_size: int = Field(128, ge=1, le=65_536)
    learning_rate: float = Field(0.005, gt=0, le=1)
    anneal: bool = True  # warm up, then fall linearly to zero; otherwise the rate is constant
    epsilon: float = Field(1e-4, gt=0, le=1)  # Adam's: larger keeps faint gradients from taking full steps
    weight_decay: float = Field(0.0, ge=0, le=1)
    balance: Balance = "none"  # what to do for rare classes
    proximal: float = Field(0.0, ge=0)  # FedProx's mu
    inexactness: float | None = Field(
        None, gt=0, le=1
    )  # gamma: stop once the gradient has shrunk by this factor
