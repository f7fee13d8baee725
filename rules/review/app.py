"""The queue's pages."""

from collections import Counter
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl

import structlog
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from sqlalchemy import select
from starlette.exceptions import HTTPException

from rules.review import accounts, views
from rules.review.access import HEADERS, Access, csrf_token, same
from rules.review.accounts import Reviewer
from rules.review.decisions import Lapsed, NotFound, Queue
from rules.review.rendering import render
from rules.store.tables import APPROVED, NOTED, PENDING, REFUSED, REJECTED, ROLLED_BACK, SUPERSEDED, Audit, Proposal
from streams.logs import describe

EXAMPLES = 5
HISTORY = 500
TABS = {
    "pending": ("To review", [PENDING]),
    "refused": ("Refused by a gate", [REFUSED]),
    "noted": ("No fix", [NOTED]),
    "approved": ("Approved", [APPROVED]),
    "closed": ("Closed", [REJECTED, ROLLED_BACK, SUPERSEDED]),
}
_STATIC = {
    "frame.css": ("text/css", files("policies.report") / "templates"),
    "review.css": ("text/css", files("rules.review") / "static"),
    "keys.js": ("text/javascript", files("rules.review") / "static"),
    "icon.svg": ("image/svg+xml", files("rules.review") / "static"),
}

log = structlog.get_logger("tamis.review")
router = APIRouter()


def create_app(queue: Queue, access: Access) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.queue, app.state.access = queue, access
    app.include_router(router)
    app.exception_handler(HTTPException)(_problem)
    app.exception_handler(RequestValidationError)(_problem)
    app.middleware("http")(_guard)
    return app


class Visit(NamedTuple):
    """A request from a reviewer who has signed in."""

    queue: Queue
    reviewer: Reviewer
    session: str
    form: dict[str, str]

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        return HTMLResponse(render(template, reviewer=self.reviewer, csrf=csrf_token(self.session), **values), status)


async def _guard(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    access = request.app.state.access
    try:
        access.admit(request)
        response = await call_next(request)
    except Exception as error:
        response = _problem(request, error)
    if hasattr(request.state, "new_session"):
        access.set_cookie(response, request.state.new_session)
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
        with request.app.state.queue.reading() as db:
            return HTMLResponse(render("sign_in.html", error=message, accounts=accounts.count_accounts(db)), status)
    return HTMLResponse(render("problem.html", error=message), status)


async def _form(request: Request) -> dict[str, str]:
    body = await request.body() if request.method == "POST" else b""
    return dict(parse_qsl(body.decode(errors="replace")))


Form = Annotated[dict[str, str], Depends(_form)]


def _visit(request: Request, form: Form) -> Visit:
    queue, access = request.app.state.queue, request.app.state.access
    session = request.cookies.get(access.cookie, "")
    with queue.reading() as db:
        reviewer = accounts.in_session(db, session)
        if access.proxies:
            if reviewer != (vouched := access.by_proxy(request)):
                reviewer = vouched
                session = request.state.new_session = accounts.open_session(db, vouched)
        elif not reviewer or reviewer.via == "proxy":
            raise HTTPException(401, "Sign in first. Nothing was changed." if form else "")
    if request.method == "POST" and not same(form.get("csrf", ""), csrf_token(session)):
        raise HTTPException(403, "The form is out of date, or came from another site. Load the page again.")
    assert reviewer
    return Visit(queue, reviewer, session, form)


SignedIn = Annotated[Visit, Depends(_visit)]


@router.get("/static/{name}")
def static(name: str) -> Response:
    if name not in _STATIC:
        raise NotFound
    kind, folder = _STATIC[name]
    return Response((folder / name).read_bytes(), media_type=kind)


@router.api_route("/sign-in", methods=["GET", "POST"])
def sign_in(request: Request, form: Form, token: str = "") -> Response:
    """The first-run link is a GET. An account's token is only taken from a form, which keeps it out of URLs."""
    access = request.app.state.access
    with request.app.state.queue.reading() as db:
        if not access.proxies and (token or form):
            if reviewer := access.by_token(db, form.get("token", "")) if form else access.by_link(db, token):
                request.state.new_session = accounts.open_session(db, reviewer)
            elif form or not accounts.in_session(db, request.cookies.get(access.cookie, "")):
                raise HTTPException(401, "That token is wrong." if form else "That link is wrong, or has been used.")
    return RedirectResponse("/", 303)


@router.post("/sign-out")
def sign_out(request: Request, visit: SignedIn) -> Response:
    with visit.queue.reading() as db:
        accounts.close_session(db, visit.session)
    request.state.new_session = ""
    return RedirectResponse("/", 303)


@router.get("/")
def proposals(visit: SignedIn, tab: str = "pending") -> Response:
    if tab not in TABS:
        raise NotFound
    with visit.queue.reading() as db:
        counts = Counter(db.scalars(select(Proposal.status)))
        audit = db.scalars(select(Audit).where(Audit.report.is_not(None)).order_by(Audit.id.desc()).limit(1)).first()
        tabs = [(key, title, sum(counts[each] for each in statuses)) for key, (title, statuses) in TABS.items()]
        return visit.page("queue.html", tab=tab, tabs=tabs, proposals=views.listing(db, TABS[tab][1]), audit=audit)


@router.get("/history")
def history(visit: SignedIn) -> Response:
    with visit.queue.reading() as db:
        return visit.page("history.html", decisions=views.history(db, last=HISTORY), most=HISTORY)


@router.get("/proposals/{number}")
def proposal(visit: SignedIn, number: int, whole: bool = False) -> Response:
    return _proposal_page(visit, number, whole)


@router.get("/proposals/{number}/export")
def export(visit: SignedIn, number: int) -> Response:
    try:
        source = visit.queue.export(number)
    except (ValueError, OSError) as error:
        return _proposal_page(visit, number, error=error)
    download = {"Content-Disposition": f'attachment; filename="proposal-{number}.yaml"'}
    return Response(source, headers=download, media_type="application/yaml")


@router.post("/proposals/{number}/{action}")
def decide(visit: SignedIn, number: int, action: str) -> Response:
    queue, by, form = visit.queue, visit.reviewer, visit.form
    seen, reason, whole, place = form.get("replay", ""), form.get("reason", ""), "whole" in form, ""
    try:
        match action, form.get("label"):
            case "approve", _:
                queue.approve(number, by, seen)
            case "reject", _:
                queue.reject(number, by, reason)
            case "rollback", _:
                queue.roll_back(number, by, reason)
            case "replay", _:
                queue.replay(number, by)
            case "edit", _:
                queue.edit(number, by, form.get("text", ""), seen)
            case "relabel", ("needs-review" | "routine") as label:
                event = int(form.get("event", ""))
                queue.relabel(number, by, event, label == "needs-review")
                place = f"#{form['list']}-{event}" if form.get("list") in ("lost", "gained", "evidence") else ""
            case _:
                raise HTTPException(404, "There is no such action.")
    except (ValueError, OSError) as error:
        return _proposal_page(visit, number, whole, error)
    return RedirectResponse(f"/proposals/{number}{'?whole=1' * whole}{place}", 303)


def _proposal_page(visit: Visit, number: int, whole: bool = False, error: Exception | None = None) -> Response:
    with visit.queue.reading() as db:
        view = views.detail(db, number, views.LISTED if whole else EXAMPLES)
        waiting = [each["id"] for each in views.listing(db, [PENDING])]
    at = waiting.index(number) if number in waiting else -1
    following = next((each for each in waiting[at + 1 :] + waiting if each != number), None)
    values = {"error": str(error or ""), "lapsed": isinstance(error, Lapsed), "draft": visit.form.get("text")}
    return visit.page("proposal.html", 409 if error else 200, p=view, whole=whole, following=following, **values)
