"""The limits of the rules for outstations and meshes."""

from dataclasses import dataclass
from typing import Annotated

from runtime.detection_settings.markers import Bounds

Limit = Annotated[int, Bounds(ge=2, le=10_000)]


@dataclass(frozen=True)
class GridSettings:
    """The agent's `[detection.grid]` table. Each limit is set well above what a person does by hand."""

    switched_points: Limit = 20  # in ten minutes, or three times as many in an hour
    restarted_stations: Limit = 8  # likewise
    updated_stations: Limit = 8  # in an hour, as are the rest
    function_codes: Limit = 16  # that are not granted. A master uses about a dozen in all.
    refused_addresses: Limit = 50
    read_addresses: Limit = 300
    mesh_versions: Limit = 10  # a root makes one for each global repair
