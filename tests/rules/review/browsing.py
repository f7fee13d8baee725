"""The review site on a loopback port of this process, and Chromium's pages of it."""

import threading
from contextlib import contextmanager
from ipaddress import ip_network

from playwright.sync_api import expect

from rules.review.access import SECRET_HEADER, Access
from rules.review.app import create_app
from tamis.server.listening import http_server, listen, url_of
from tamis.server.settings import ServerSettings

expect.set_options(timeout=60_000)


@contextmanager
def site(queue, **options):
    """Serves the queue from a thread, and gives its `Access`."""
    with listen("127.0.0.1", 0, authenticated=True) as listener:
        access = Access(url_of(listener), **options)
        server = http_server(create_app(queue, access), ServerSettings.model_construct())
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield access
        finally:
            server.should_exit = True
            thread.join()


@contextmanager
def signed_in_page(browser, queue, path="/", *, by_proxy=False, **options):
    """A page on which "lead" has signed in. The browser itself sends a proxy's headers. It may log no error."""
    proxy = {"proxies": [ip_network("127.0.0.1")], "proxy_secret": "shared"} if by_proxy else {}
    headers = {"X-Forwarded-User": "lead", SECRET_HEADER: "shared"} if by_proxy else {}
    with site(queue, **proxy) as access, browser.new_context(extra_http_headers=headers, **options) as context:
        if not by_proxy:
            context.request.get(access.first_link("lead"), max_redirects=0)
        page = open_page(context, access.url + path)
        page.access = access
        yield page
        assert not page.complaints, page.complaints


def scrolls_sideways(page):
    return page.evaluate("document.documentElement.scrollWidth > document.documentElement.clientWidth")


def is_expected(message):
    """Chromium logs each refusal's status, and notes it if a script focuses a field before `autofocus` does."""
    return message.type == "info" or "status of 40" in message.text


def open_page(browser, link, **options):
    page = browser.new_page(**options)
    page.set_default_timeout(60_000)
    page.complaints, page.fetched = [], []
    page.on("pageerror", lambda error: page.complaints.append(error))
    page.on("console", lambda message: is_expected(message) or page.complaints.append(message.text))
    page.on("request", lambda request: page.fetched.append(request.url))
    page.goto(link)
    return page


def press(page, *keys):
    """The last key leads to another page."""
    for key in keys[:-1]:
        page.keyboard.press(key)
    with page.expect_event("load"):
        page.keyboard.press(keys[-1])
