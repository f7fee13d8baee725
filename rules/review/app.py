"""The review site: its routers, its static files, and what is checked on every request."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import Path

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from rules.review import finding_pages, label_pages, proposal_pages, queue_pages, sign_in_pages
from rules.review.access import HEADERS, Access
from rules.review.decisions import NotFound, Queue
from rules.review.proposing_job import ProposingJob
from rules.review.rendering import render
from rules.review.visits import asked_for, unsaved_text
from streams.logs import describe

ROUTERS = [
    sign_in_pages.router,
    queue_pages.router,
    proposal_pages.router,
    label_pages.router,
    finding_pages.router,
]

log = structlog.get_logger("tamis.review")


def create_app(queue: Queue, access: Access) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.queue, app.state.access = queue, access
    app.state.proposing = ProposingJob()
    for router in ROUTERS:
        app.include_router(router)
    app.get("/static/frame.css")(_report_styles)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.exception_handler(HTTPException)(_problem)
    app.exception_handler(RequestValidationError)(_problem)
    app.middleware("http")(_guard)
    return app


def _report_styles() -> Response:
    return Response((files("policies.report") / "templates" / "frame.css").read_bytes(), media_type="text/css")


async def _guard(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    access = request.app.state.access
    try:
        access.admit(request)
        response = await call_next(request)
    except Exception as error:
        response = _problem(request, error)
    if hasattr(request.state, "new_session"):
        access.set_cookie(response, access.cookie, request.state.new_session)
    response.headers.update(HEADERS)
    return response


def _problem(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, NotFound | RequestValidationError):
        status, message = 404, "There is no such page."
    else:  # Its message may quote a log.
        log.error("request failed", error=describe(error))
        status, message = 500, "The server failed. Its log says where."
    if status == 401:
        return sign_in_pages.ask_to_sign_in(request, message)
    back = asked_for(request) if request.method == "POST" else None
    return HTMLResponse(render("problem.html", error=message, address=back, unsaved=unsaved_text(request)), status)
