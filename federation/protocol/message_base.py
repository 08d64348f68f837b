"""What every message is built on. messages.py lists the messages themselves."""

import secrets
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Name = Annotated[str, Field(max_length=64, pattern=r"^[\w-]*$")]  # `{0,64}` would take 7 MB to compile
Small = Annotated[int, Field(ge=0, lt=2**31)]


def nonce() -> str:
    return secrets.token_urlsafe(12)


class Message(BaseModel):
    model_config = ConfigDict(frozen=True)

    attachment: bytes = Field(default=b"", exclude=True, repr=False)  # travels beside the JSON


class Submission(Message):
    """A gateway repeats it until the coordinator has sent a receipt."""

    id: Name = Field(default_factory=nonce)

    @property
    def reports(self) -> int:
        """How many items it holds that count towards the gateway's hourly quota."""
        return 0
