"""What a server that a tenant chooses can get from a probe, and do to it. The servers here are stand-ins."""

import gzip
import random
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from psmdb_reconciler.clients.buckets.answers import answer, probe_allowance
from psmdb_reconciler.clients.buckets.relay import Allowance
from psmdb_reconciler.model.buckets import Effort, ListBackups, ReadBackup
from psmdb_reconciler.model.errors import Unreachable
from psmdb_reconciler.psmdb.buckets import Bucket
from tests.support import archives
from tests.support.buckets import AZURE_KEYS, KEYS
from tests.support.samples import users


@pytest.fixture
def serve():
    servers = []

    def start(respond):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.seen.append(dict(self.headers))
                with suppress(OSError):
                    respond(self)

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def refuse(request):
    request.send_error(403, explain="the-writers-secret")


def bucket_at(url, protocol="s3", keys=KEYS):
    return Bucket(protocol, "backups", endpoint=url, keys=tuple(keys.items()))


def reason_of(bucket, allowance=None, effort=Effort.PROBE):
    with pytest.raises(Unreachable) as raised:
        answer(ListBackups(bucket, effort=effort), allowance or probe_allowance())
    return str(raised.value)


@pytest.mark.parametrize("effort", [Effort.PROBE, Effort.ASKED])
@pytest.mark.parametrize(("protocol", "keys"), [("s3", KEYS), ("gs", KEYS), ("azure", AZURE_KEYS)])
def test_nothing_of_our_own_identity_reaches_the_server(serve, monkeypatch, protocol, keys, effort):
    for name in ("AWS_SESSION_TOKEN", "AWS_ACCESS_KEY_ID", "AZURE_STORAGE_TOKEN", "AZURE_STORAGE_SAS_KEY"):
        monkeypatch.setenv(name, "our=own")
    server = serve(refuse)
    assert reason_of(bucket_at(server.url, protocol, keys), effort=effort) == "the storage refused the key (403)"
    assert server.seen
    assert "our=own" not in str(server.seen)


def test_gcs_is_asked_with_a_token_that_the_storages_account_signed(serve):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    server = serve(refuse)
    reason_of(bucket_at(server.url, "gs", {"GCS_CLIENT_EMAIL": "agent@example.com", "GCS_PRIVATE_KEY": pem.decode()}))
    token = server.seen[0]["authorization"].removeprefix("Bearer ")
    assert jwt.decode(token, key.public_key(), ["RS256"])["sub"] == "agent@example.com"


@pytest.mark.parametrize("status", [200, 404])
def test_a_proxys_page_is_neither_an_empty_bucket_nor_a_damaged_backup(serve, status):
    def page(request):
        body = b"<html><body>Back soon</body></html>"
        request.send_response(status)
        headers = {"Content-Length": len(body), "ETag": '"1"', "Last-Modified": request.date_time_string()}
        for name, value in headers.items():
            request.send_header(name, value)
        request.end_headers()
        request.wfile.write(body)

    bucket = bucket_at(serve(page).url)
    for request in (ListBackups(bucket), ReadBackup(bucket, "nightly")):
        with pytest.raises(Unreachable, match="is not the storage" if status == 200 else "404"):
            answer(request, probe_allowance())


def test_a_redirect_reaches_no_other_server(serve):
    other = serve(refuse)

    def redirect(request):
        request.send_response(307)
        request.send_header("Location", f"{other.url}/elsewhere")
        request.end_headers()

    reason_of(bucket_at(serve(redirect).url))
    assert other.seen == []


@pytest.mark.parametrize("status", [200, 500])
def test_an_endless_answer_is_cut_off_by_its_size(serve, status):
    sent = []

    def flood(request):
        request.send_response(status)
        request.end_headers()
        while len(sent) < 2000:
            sent.append(request.wfile.write(b" " * 100_000))

    assert "more bytes than a probe may" in reason_of(bucket_at(serve(flood).url))
    assert sum(sent) < 64 << 20


def test_an_answer_that_trickles_is_cut_off_by_its_time(serve):
    def trickle(request):
        request.send_response(200)
        request.end_headers()
        for _ in range(100):
            request.wfile.write(b" ")
            time.sleep(0.05)

    assert "more time" in reason_of(bucket_at(serve(trickle).url), Allowance(time.monotonic() + 0.3, 1 << 20))


def read(place, name):
    bucket = Bucket("s3", "backups", place.settings["prefix"], place.settings["endpointUrl"], keys=tuple(KEYS.items()))
    return answer(ReadBackup(bucket, name), probe_allowance())


def test_a_small_object_that_unpacks_without_end_is_not_followed(s3):
    name = archives.write_logical(s3, archives.minutes_ago(9), archives.user_documents(archives.passwords_of(users())))
    (oplog,) = s3.paths(f"{name}/rs0/oplog")
    s3.store.put(oplog, gzip.compress(b"\x05\0\0\0\0" * 200_000) * 400)
    s3.store.put(f"{name}/rs0/admin.pbmRUsers.gz", gzip.compress(bytes(1 << 20)) * 400)
    assert read(s3, name).damage == (f"{name}/rs0/admin.pbmRUsers.gz is cut or changed",)


def test_whatever_an_object_holds_there_is_an_answer_and_no_crash(s3):
    chance = random.Random(21)
    passwords = archives.user_documents(archives.passwords_of(users()))
    name = archives.write_logical(s3, archives.minutes_ago(9), passwords, compression="none", collections={"a.b": [{}]})
    whole = {path: s3.read(path) for path in s3.paths()}
    for _ in range(150):
        path = chance.choice(sorted(whole))
        content = bytearray(whole[path])
        for _ in range(chance.randint(1, 4)):
            content[chance.randrange(len(content))] = chance.choice((0, 255, 34, 45, 57, chance.randrange(256)))
        s3.store.put(path, bytes(content))
        contents = read(s3, name)
        assert contents.damage or "pbmRUsers" not in path or content == whole[path]
        s3.store.put(path, whole[path])
