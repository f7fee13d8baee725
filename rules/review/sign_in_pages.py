"""Signing in and out."""

from urllib.parse import quote, unquote

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from rules.review import accounts
from rules.review.access import Access
from rules.review.rendering import render
from rules.review.visits import Form, SignedIn, asked_for, on_this_site, unsaved_text

router = APIRouter()


def ask_to_sign_in(request: Request, message: str) -> Response:
    """The form carries the page to come back to. The first-run link cannot, so a cookie does."""
    access = request.app.state.access
    with request.app.state.queue.reading() as db:
        has_accounts = bool(accounts.count_accounts(db))
    is_retry = request.url.path == "/sign-in"
    back = _back(request, request.state.form) if is_retry else asked_for(request)
    page = render("sign_in.html", error=message, accounts=has_accounts, address=back, unsaved=unsaved_text(request))
    response = HTMLResponse(page, 401)
    if not has_accounts:
        access.set_cookie(response, _back_cookie(access), quote(back, safe=""))
    return response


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
    response = RedirectResponse(_back(request, form), 303)
    if _back_cookie(access) in request.cookies:
        access.set_cookie(response, _back_cookie(access), "")
    return response


@router.post("/sign-out")
def sign_out(request: Request, visit: SignedIn) -> Response:
    with visit.queue.reading() as db:
        accounts.close_session(db, visit.session)
    request.state.new_session = ""
    return RedirectResponse("/", 303)


def _back(request: Request, form: dict[str, str]) -> str:
    remembered = unquote(request.cookies.get(_back_cookie(request.app.state.access), ""))
    return on_this_site(form.get("back", remembered))


def _back_cookie(access: Access) -> str:
    return f"{access.cookie}_back"
