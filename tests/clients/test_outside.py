"""Servers that a tenant has chosen, and that answer too slowly or too much."""

import gzip
import time
import tracemalloc

import pytest

from psmdb_reconciler.clients import outside
from psmdb_reconciler.clients.outside import Trust, call_json
from psmdb_reconciler.model.errors import Unreachable
from tests.support.http import server_tls, serving


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nSlow: ", b"HTTP/1.1 200 OK\r\n\r\n{}"], ids=["header", "body"])
def test_an_answer_that_trickles_is_cut_off(tmp_path, monkeypatch, start):
    def trickle(handler, _):
        handler.wfile.write(start)
        for _ in range(400):
            time.sleep(0.05)
            handler.wfile.write(b" ")
        handler.close_connection = True

    monkeypatch.setattr(outside, "_SECONDS", 1)
    with serving(trickle, server_tls(tmp_path)) as port, pytest.raises(Unreachable, match="did not answer"):
        call_json(Trust(str(tmp_path / "ca.crt")), "GET", f"https://localhost:{port}/", {})


@pytest.mark.parametrize("packed", [False, True])
def test_a_huge_answer_is_not_kept(packed):
    body = b"[" + b" " * 50_000_000 + b"]"
    answer = (gzip.compress(body), {"Content-Encoding": "gzip"}) if packed else (body, {})
    with serving(lambda handler, _: handler.reply(200, *answer)) as port:
        tracemalloc.start()
        try:
            assert call_json(Trust(), "GET", f"http://127.0.0.1:{port}/", {}) == (200, None)
            assert tracemalloc.get_traced_memory()[1] < 10_000_000
        finally:
            tracemalloc.stop()


def test_a_redirect_is_not_followed():
    paths = []
    with serving(lambda handler, _: paths.append(handler.path) or handler.reply(307, {}, {"Location": "/b"})) as port:
        assert call_json(Trust(), "GET", f"http://127.0.0.1:{port}/a", {})[0] == 307
        assert paths == ["/a"]
