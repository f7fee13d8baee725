import re
from datetime import timedelta
from ipaddress import ip_network

import pytest

from rules.review import accounts
from rules.review.access import SECRET_HEADER, Access
from rules.review.app import ROUTERS
from tamis.commands.review.serve import SiteSettings
from tests.rules.review.desk import EXCEPTION, FIRST, GAP, URL, client_of, signed_in


def form_of(client):
    page = client.get(f"/proposals/{EXCEPTION}").text
    return dict(re.findall(r'name="(csrf|replay)" value="(\w+)"', page))


def add_account(desk, name):
    with desk.queue.deciding() as db:
        return accounts.add_account(db, name, FIRST)


def test_every_page_needs_a_sign_in_on_loopback_too(desk):
    client = client_of(desk, Access(URL))
    routes = [route for router in ROUTERS for route in router.routes if route.path != "/sign-in"]
    assert len(routes) > 5
    for route in routes:
        reply = client.request(min(route.methods), re.sub(r"{.*?}", "1", route.path))
        assert (reply.status_code, "team.upload" in reply.text) == (401, False)
        assert reply.headers["content-security-policy"].startswith("default-src 'none'")
        assert "unsafe" not in reply.headers["content-security-policy"]


def test_the_link_works_once_and_not_after_accounts_exist(desk):
    access = Access(URL)
    link, spare = access.first_link("owner"), access.first_link("owner")
    owner, other = client_of(desk, access), client_of(desk, access)
    cookie = owner.get(link, follow_redirects=False).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    assert [each.get(link).status_code for each in (owner, other)] == [200, 401]
    add_account(desk, "security")
    assert [owner.get("/").status_code, other.get(spare).status_code] == [401, 401]


def test_an_account_signs_in_until_its_token_is_replaced(each_desk):
    token, client = add_account(each_desk, "security"), client_of(each_desk, Access(URL))
    assert client.post("/sign-in", data={"token": "tamis_wrong"}).status_code == 401
    assert client.get("/sign-in", params={"token": token}).status_code == 401
    assert client.post("/sign-in", data={"token": token}).status_code == 200
    assert client.post(f"/proposals/{EXCEPTION}/approve", data=form_of(client)).status_code == 200
    (decision,) = each_desk.view(EXCEPTION)["history"]
    assert (decision["reviewer"], decision["via"]) == ("security", "token")
    add_account(each_desk, "security")
    assert [client.get("/").status_code, client.post("/sign-in", data={"token": token}).status_code] == [401, 401]


def test_signing_in_returns_to_the_page_that_was_asked_for_and_never_to_another_site(desk):
    access, page = Access(URL), f"/proposals/{EXCEPTION}?show=lost"
    client = client_of(desk, access)
    assert client.get(page).status_code == 401
    assert client.get(access.first_link("owner")).url == URL + page
    token = add_account(desk, "security")
    for reply in [client.get(page), client.post("/sign-in", data={"token": "wrong", "back": page})]:
        assert (reply.status_code, f'name="back" value="{page}"' in reply.text) == (401, True)
    for back in [page, "//example.org", "/\\example.org", "/\t/example.org", "https://example.org", "/sign-out"]:
        reply = client.post("/sign-in", data={"token": token, "back": back}, follow_redirects=False)
        assert reply.headers["location"] == (page if back == page else "/")


def test_the_database_is_private_and_holds_no_token(desk, tmp_path):
    token, client = add_account(desk, "security"), client_of(desk, Access(URL))
    client.post("/sign-in", data={"token": token})
    (session,) = client.cookies.values()
    for path in tmp_path.glob("review.db*"):
        assert path.stat().st_mode & 0o777 == 0o600
        assert token.encode() not in path.read_bytes() and session.encode() not in path.read_bytes()


def test_a_session_ends_on_the_server(desk, monkeypatch):
    client = signed_in(desk)
    cookies = dict(client.cookies)
    client.post("/sign-out", data=form_of(client))
    client.cookies = cookies
    assert client.get("/").status_code == 401
    client, later = signed_in(desk), accounts.now() + timedelta(hours=13)
    monkeypatch.setattr(accounts, "now", lambda: later)
    assert client.get("/").status_code == 401


def test_only_this_sites_own_form_decides(desk):
    client, path = signed_in(desk), f"/proposals/{EXCEPTION}/approve"
    form = form_of(client)
    attempts = [
        (403, form | {"csrf": ""}, {}),
        (403, form_of(signed_in(desk)), {}),
        (403, form, {"Origin": "http://127.0.0.1:3000"}),
        (403, form, {"Origin": "null"}),
        (400, form, {"Host": "rebound.example.org:8100"}),
        (413, form | {"reason": "x" * (1 << 20)}, {}),
        (409, form | {"replay": ""}, {}),
    ]
    for status, data, headers in attempts:
        assert client.post(path, data=data, headers=headers).status_code == status
    assert client.get(path, params=form).url.path == f"/proposals/{EXCEPTION}"
    assert desk.actions(EXCEPTION) == []
    assert [client.post(path, data=form, headers={"Origin": URL}).status_code for _ in range(2)] == [200, 409]


def test_a_header_names_the_reviewer_only_from_the_named_proxy(desk):
    access = Access("https://review.example.org", [ip_network("192.0.2.0/30")], proxy_secret="shared")
    headers = {"X-Forwarded-User": "security", SECRET_HEADER: "shared", "X-Forwarded-For": "192.0.2.1"}
    assert client_of(desk, Access(URL)).get("/", headers=headers).status_code == 401
    assert client_of(desk, access, "192.0.2.9").get("/", headers=headers).status_code == 403
    proxy = client_of(desk, access, "192.0.2.1")
    twice = [*headers.items(), ("X-Forwarded-User", "other")]
    for wrong in [headers | {SECRET_HEADER: "guess"}, headers | {"X-Forwarded-User": ""}, twice]:
        assert proxy.get("/", headers=wrong).status_code == 403
    assert "Secure" in proxy.get("/", headers=headers).headers["set-cookie"]
    proxy.headers.update(headers)
    assert proxy.post(f"/proposals/{GAP}/reject", data={"reason": "Known"}).status_code == 403
    assert proxy.post(f"/proposals/{GAP}/reject", data=form_of(proxy) | {"reason": "Known"}).status_code == 200
    assert [(each["reviewer"], each["via"]) for each in desk.view(GAP)["history"]] == [("security", "proxy")]


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"host": "0.0.0.0"}, "give --public-url"),
        ({"public_url": "http://review.example.org"}, "https"),
        ({"public_url": "https://example.org/review"}, "a host to itself"),
        ({"trusted_proxy": ["127.0.0.1"]}, "--proxy-secret"),
        ({"trusted_proxy": ["0.0.0.0/0"], "proxy_secret": " "}, "--proxy-secret"),
    ],
)
def test_unsafe_settings_are_refused(settings, advice):
    with pytest.raises(ValueError, match=advice):
        SiteSettings(db="review.db", **settings)


def test_bad_addresses_and_forms_get_a_page_that_says_so(desk):
    client = signed_in(desk)
    for path in ["/proposals/99", f"/proposals/{2**70}", "/proposals/x", "/?tab=x", "/static/app.py", "/docs"] + [
        f"/proposals/1?{query}" for query in ("show=x", "show=lost&page=0", f"show=lost&page={2**70}", "start=x")
    ]:
        assert client.get(path).status_code == 404
    form = form_of(client)
    reply = client.post(f"/proposals/{EXCEPTION}/edit", data=form | {"text": "</textarea><b>: ["})
    assert reply.status_code == 409 and "not valid YAML" in reply.text and "&lt;/textarea&gt;&lt;b&gt;: [" in reply.text
    for event in ["", "x", "999"]:
        relabel = form | {"label": "routine", "event": event}
        assert client.post(f"/proposals/{EXCEPTION}/relabel", data=relabel).status_code in (404, 409)
    assert desk.actions(EXCEPTION) == []
