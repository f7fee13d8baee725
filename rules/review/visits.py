"""What every page starts from: a reviewer who has signed in, and a form whose CSRF token is right."""

from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qsl

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from rules.review import accounts
from rules.review.access import csrf_token, same
from rules.review.accounts import Reviewer
from rules.review.decisions import Queue
from rules.review.rendering import render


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
