"""The kinds of value that operators type, and the base of what they send and get."""

import re
import time
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from ipaddress import ip_address, ip_network
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from sqlalchemy import Row

from feature_extractor.errors import InputError

LAST_MOMENT = 7_258_118_400  # the year 2200
_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


class NotFoundError(InputError):
    """The request names something that does not exist."""


class Form(BaseModel):
    """What a user sends. A blank field counts as left out, and a misspelt one is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value not in ("", [""])}

    @classmethod
    def checked(cls, **fields: object) -> Self:
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(explain(error.errors()[0])) from None


class View(BaseModel):
    """What a user gets, made from a stored row."""

    model_config = ConfigDict(from_attributes=True)

    @classmethod
    def of_rows(cls, rows: Iterable[Row]) -> list[Self]:
        """From dicts, since a row is slow to give its columns as attributes."""
        rows = list(rows)
        names = rows[0]._fields if rows else ()
        return [cls.model_validate(dict(zip(names, row, strict=True))) for row in rows]


def _epoch_seconds(value: Any) -> Any:
    if not isinstance(value, str) or re.fullmatch(r"[0-9.]+", value):
        return value
    if relative := re.fullmatch(r"([-+]?)([0-9]{1,6})([smhd])", value):
        sign, count, unit = relative.groups()
        return time.time() + (1 if sign == "+" else -1) * int(count) * _UNIT_SECONDS[unit]
    try:
        moment = datetime.fromisoformat(value)
    except ValueError:
        raise ValueError("write a time such as 2027-01-31T08:00Z, 24h (ago) or +2h (from now)") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _network(text: str) -> str:
    try:
        return str(ip_network(text.partition("%")[0].strip(), strict=False))
    except ValueError:
        raise ValueError("write an address or a network, such as 10.0.0.5 or 10.0.0.0/24") from None


def _address(text: str) -> str:
    try:
        return str(ip_address(text.partition("%")[0].strip()))
    except ValueError:
        raise ValueError("write an address, such as 10.0.0.5") from None


def _printable(text: str) -> str:
    if re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", text):
        raise ValueError("control characters are not allowed")
    return text


Moment = Annotated[
    float,
    Field(ge=0, le=LAST_MOMENT),
    BeforeValidator(_epoch_seconds),
    WithJsonSchema(
        {
            "anyOf": [{"type": "number", "minimum": 0, "maximum": LAST_MOMENT}, {"type": "string"}],
            "description": "Epoch seconds, ISO 8601 (UTC if it has no offset), `24h` ago or `+2h` from now",
        }
    ),
]
Network = Annotated[str, AfterValidator(_network), Field(examples=["10.0.0.0/24"])]
Address = Annotated[str, AfterValidator(_address), Field(examples=["10.0.0.5"])]
Line = Annotated[str, StringConstraints(strip_whitespace=True, max_length=200), AfterValidator(_printable)]
Prose = Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000), AfterValidator(_printable)]


def explain(fault: Mapping[str, Any]) -> str:
    """One of pydantic's errors as a line that names the field, and never repeats its value."""
    names = [part for part in fault["loc"] if isinstance(part, str) and part not in ("body", "query", "path")]
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "string_pattern_mismatch":
        message = "it is too long, or has more than letters, digits and plain punctuation"
    return f"{'.'.join(names)}: {message[0].lower()}{message[1:]}" if names else message
