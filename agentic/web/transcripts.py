"""The page of a run's model and tool calls."""

from fastapi import APIRouter, Request, Response

from agentic.reading import overview
from agentic.reading.transcript import transcript
from agentic.web.arguments import Page, Run, Store
from agentic.web.rendering import page as render

router = APIRouter(include_in_schema=False)


@router.get("/transcripts/{run_id:path}")
def one_transcript(request: Request, store: Store, run: Run, page: Page = 1) -> Response:
    found = overview.overview(store, run.run_id, page)
    return render(
        request,
        "transcript.html",
        run=found,
        version=found["version"],
        transcript=transcript(store, run.run_id, page),
    )
