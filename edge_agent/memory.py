"""The little that an agent must remember across restarts. It is written only when it changes."""

import logging
from pathlib import Path

from pydantic import BaseModel, ValidationError

from federation.keys import write_private
from federation.mute import Mute

log = logging.getLogger(__name__)


class Memory(BaseModel):
    format: int = 1
    member: str = ""  # a fingerprint of the enrolment that the rest belongs to
    session: int = 0  # rises with each start, so that heartbeats can be put in order without a clock
    release_serial: int = 0
    release_digest: str = ""
    delivered: int = 0
    mutes: list[Mute] = []

    @classmethod
    def load(cls, state_dir: Path) -> "Memory":
        try:
            return cls.model_validate_json(_path(state_dir).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValidationError:
            log.error("%s is damaged: starting afresh", _path(state_dir))
            return cls()

    def save(self, state_dir: Path) -> None:
        write_private(_path(state_dir), self.model_dump_json())


def _path(state_dir: Path) -> Path:
    return state_dir / "memory.json"
