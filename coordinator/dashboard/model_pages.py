"""The model's roll-out and history, one version, and one round."""

from fastapi import APIRouter, Request, Response

from coordinator.dashboard.charts import score_chart
from coordinator.dashboard.rendering import frame_for, render
from coordinator.monitoring import releases, rounds
from coordinator.paging import Number, PageRequest
from coordinator.web.callers import Viewer
from coordinator.web.parameters import Paging

_CHARTED = 30
_LISTED = 10

router = APIRouter()


@router.get("/models")
def models_page(
    request: Request,
    caller: Viewer,
    versions_before: Number | None = None,
    rounds_before: Number | None = None,
) -> Response:
    with caller.read() as connection:
        recent = releases.list_releases(connection, PageRequest(limit=_CHARTED)).items
        released = [release for release in recent if release.released_at]
        return render(
            "models.html",
            frame_for(connection, request, caller),
            rollout=releases.rollout(connection),
            versions=releases.list_releases(connection, PageRequest(cursor=versions_before, limit=_LISTED)),
            rounds=rounds.list_rounds(connection, PageRequest(cursor=rounds_before, limit=_LISTED)),
            overall=score_chart(released, by_class=False),
            recall=score_chart(released, by_class=True),
        )


@router.get("/models/{version}")
def release_page(request: Request, caller: Viewer, version: Number, paging: Paging) -> Response:
    with caller.read() as connection:
        release, trials = (
            releases.load_release(connection, version),
            releases.list_trials(connection, version, paging),
        )
        return render("release.html", frame_for(connection, request, caller), release=release, trials=trials)


@router.get("/models/rounds/{round_id}")
def round_page(request: Request, caller: Viewer, round_id: Number, paging: Paging) -> Response:
    with caller.read() as connection:
        shown, page = (
            rounds.load_round(connection, round_id),
            rounds.list_participants(connection, round_id, paging),
        )
        return render("round.html", frame_for(connection, request, caller), round=shown, page=page)
