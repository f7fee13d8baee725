"""Signing in and out."""

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

from rules.review import accounts
from rules.review.visits import Form, SignedIn

router = APIRouter()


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
