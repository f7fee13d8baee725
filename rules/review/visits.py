"""What every page starts from: a reviewer who has signed in, and a form whose CSRF token is right."""

import re
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from rules.review import accounts
from rules.review.access import csrf_token, same
from rules.review.accounts import Reviewer
from rules.review.decisions import Queue
from rules.review.rendering import render

# A browser reads `//host` and `/\host` as another site, and passes over tabs and line ends.
_ON_THIS_SITE = re.compile(r"/(?![/\\]|sign-)[!-~]{0,2000}")


class Visit(NamedTuple):
    """A request from a reviewer who has signed in."""

    queue: Queue
    reviewer: Reviewer
    session: str
    form: dict[str, str]

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        return HTMLResponse(render(template, reviewer=self.reviewer, csrf=csrf_token(self.session), **values), status)


async def _form(request: Request) -> dict[str, str]:
    body = await request.body() if request.method == "POST" else b""
    request.state.form = dict(parse_qsl(body.decode(errors="replace")))
    return request.state.form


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


def asked_for(request: Request) -> str:
    """The page to come back to: the one that was opened, or the one that a form was sent from."""
    if request.method == "POST":
        url = urlsplit(request.headers.get("referer", ""))
        return on_this_site(url._replace(scheme="", netloc="").geturl())
    return on_this_site(str(request.url.replace(scheme="", netloc="")))


def on_this_site(address: str) -> str:
    """Any other address becomes that of the queue."""
    return address if _ON_THIS_SITE.fullmatch(address) else "/"


def unsaved_text(request: Request) -> str:
    """What a reviewer typed in a form that was turned away."""
    form = getattr(request.state, "form", {})
    return form.get("text") or form.get("reason", "")
