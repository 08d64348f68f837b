"""Annotations that tell pydantic how to check a field, without importing it before a config is read."""

from typing import Annotated, Any


class Bounds:
    """Takes the limits that `pydantic.Field` does. Importing `annotated_types` would take 7 ms."""

    def __init__(self, **limits: Any) -> None:
        self._limits = limits

    def __get_pydantic_core_schema__(self, kind: Any, handler: Any) -> Any:
        from pydantic import Field

        return handler.generate_schema(Annotated[kind, Field(**self._limits)])


class BesideConfig:
    """Marks a path that is relative to the config file."""

    def __get_pydantic_core_schema__(self, _: Any, handler: Any) -> Any:
        from runtime.settings import ConfigPath

        return handler.generate_schema(ConfigPath)
