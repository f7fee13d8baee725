"""The server on a thread of this process, for tests that need a model of their own."""

import threading
import time
from contextlib import contextmanager

from tamis.server.app import open_app
from tamis.server.listening import http_server, listen, url_of
from tamis.server.settings import ServerSettings


@contextmanager
def running(sorter, **given):
    settings = ServerSettings(port=0, **given)
    with listen(settings.host, settings.port, authenticated=False) as listener, open_app(settings, sorter) as app:
        url, server = url_of(listener), http_server(app, settings)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
