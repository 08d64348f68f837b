"""The coordinator's half of a round for the model of normal: combine the sites' models, check the result."""

import numpy as np

from federation.learning.tasks import Task
from federation.learning.votes import counted
from models.normal.model import PART, NormalModel
from models.parts import Part

TASK = Task(name=PART, kind="normal", about={}, is_new=True)  # each site sends its whole model
_MOST_LOST = 0.5  # of the usual kinds, in one release. A fleet's work does not change that fast.


def combine_sites(vectors: np.ndarray) -> Part:
    """One row for each site. However much traffic a site claims, and whatever it sends, it has one vote."""
    return NormalModel.from_vector(counted(vectors), len(vectors)).to_part()


def regression(current: Part | None, candidate: Part) -> str | None:
    """Why the candidate must not be released, if there is a reason."""
    before, after = NormalModel.from_part(current), NormalModel.from_part(candidate)
    if after is None:
        return None
    if not after.usual_kinds.any():
        return "the sites have no kind of exchange in common, so its model of normal would report them all"
    if before:
        lost, usual = int((before.usual_kinds & ~after.usual_kinds).sum()), int(before.usual_kinds.sum())
        if lost > _MOST_LOST * usual:
            return f"{lost} of the {usual} kinds of exchange that are usual now would no longer be"
    return None
