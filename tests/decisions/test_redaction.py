import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from psmdb_reconciler.model.redaction import REDACTED, WITHHELD, redact
from psmdb_reconciler.psmdb.users import random_users

# Each has the word "canary", which no spelling but base64 and hex changes.
PASSWORDS = ["canary-plain", 'p@ss/"canary"\\<&>', "canary mit ä€ und 😀", "x\tcanary+%41'", "canary\n"]


def base64_of(text):
    return base64.b64encode(text.encode()).decode()


SPELLINGS = {
    "as it is": lambda p: p,
    "in a URL": lambda p: quote(p, safe=""),
    "in a query": quote_plus,
    "in a URL, twice": lambda p: quote(quote(p)),
    "JSON": json.dumps,
    "JSON in UTF-8": lambda p: json.dumps(p, ensure_ascii=False),
    "Go's JSON": lambda p: json.dumps(p, ensure_ascii=False).replace("<", "\\u003c").replace("&", "\\u0026"),
    "JSON in JSON": lambda p: json.dumps(json.dumps(p)),
    "bytes": lambda p: repr(p.encode()),
    "HTML": html.escape,
    "a shell word": lambda p: p.replace("'", "'\\''"),
    "base64": base64_of,
    "base64 after one byte": lambda p: base64_of(f"u{p}"),
    "base64 after two": lambda p: base64_of(f"u:{p}!"),
    "base64 for a URL": lambda p: base64.urlsafe_b64encode(p.encode()).decode().rstrip("="),
    "base64 of JSON": lambda p: base64_of(json.dumps({"k": p})),
    "base64, twice": lambda p: base64_of(base64_of(p)),
    "hex": lambda p: p.encode().hex(),
    "hex with spaces": lambda p: p.encode().hex(" "),
    "octal": lambda p: "".join(f"\\{byte:03o}" for byte in p.encode()),
    "base32": lambda p: base64.b32encode(p.encode()).decode(),
    "a JSON array": lambda p: json.dumps(list(p.encode())),
    "a Go literal": lambda p: f"[]byte{{{', '.join(map(hex, p.encode()))}}}",
    "a Go byte slice": lambda p: f"[{' '.join(map(str, p.encode()))}]",
}


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_known_value_goes_in_every_spelling(spelling, password):
    spelled = SPELLINGS[spelling](password)
    shown = redact(f"cannot parse {spelled} in the answer", [password.encode()])
    assert shown == WITHHELD or (shown.startswith("cannot parse ") and REDACTED in shown)
    assert "canary" not in shown
    assert not any(spelled[at : at + 8] in shown for at in range(len(spelled) - 7))


@pytest.mark.parametrize(
    "message",
    [
        'cannot decode {"MONGODB_BACKUP_PASSWORD":"canary one"}',
        'cannot decode "{\\"pw\\":\\"canary',
        "bad data map[pw:canary]",
        "dial mongodb://app:canary@db:27017 failed",
        "dial mongodb://app:can@ary/x@db:27017 failed",
        "invalid line MONGODB_BACKUP_PASSWORD=canary",
        "invalid line PMM_SERVER_TOKEN: canary",
        'createUser pwd: "canary one", roles',
        "GET /v1?token=canary failed",
        "key -----BEGIN PRIVATE KEY-----\ncanary\n",
        "illegal value Y2FuYXJ5IHBhc3N3b3Jk",
    ],
)
def test_what_is_shaped_like_a_value_goes_though_it_was_never_delivered(message):
    shown = redact(message, [])
    assert REDACTED in shown
    assert not any(part in shown for part in ("canary", "ary/x", "one", "Y2Fu"))


def test_a_value_that_was_cut_short_or_is_short_goes():
    assert redact("bad value a-long-can...", [b"a-long-canary-password"]) == f"bad value {REDACTED}"
    assert redact("bad value pw, in pwned", [b"pw"]) == f"bad value {REDACTED} in pwned"
    assert "canary" not in redact("x" * 1990 + " canary-password", [b"canary-password"])


@pytest.mark.parametrize(
    "message",
    [
        'SecretSyncedError: could not get secret data from provider: key "db/users" was not found',
        "AccessDeniedException: arn:aws:sts::111122223333:assumed-role/eso may not secretsmanager:GetSecretValue",
        "no key could decrypt secret (MONGODB_BACKUP_PASSWORD, MONGODB_BACKUP_USER)",
        "failed to get backup user: ping mongo: connection() error: auth error: (AuthenticationFailed)",
        'ValidatingAdmissionPolicy denied request for PerconaServerMongoDB "mdb": get token: permission denied',
        "GET https://vault.example.test:8200/v1/secret/data/production/mongodb: 403",
    ],
)
def test_an_ordinary_message_stays_whole(message):
    assert redact(message, random_users().values()) == message


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text("ab\\u0dD8%&#x;=\"' \n{[", max_size=30), st.binary(max_size=12))
@example("\\UDEADBEEF &#9999999999999;", b"a value")
def test_any_text_can_be_redacted(message, value):
    assert len(redact(message, [value])) <= 400


@pytest.mark.parametrize(
    "message",
    [
        'illegal value "canary"',
        "illegal value 'canary and more' at 3",
        "cannot parse next-canary-rain",
        "cannot parse canary2026",
        "cannot parse qXcanaryZtR",
        "password: canary",
    ],
)
def test_a_supplier_may_quote_what_it_never_delivered_so_only_plain_words_stay(message):
    assert "canary" not in redact(message, [], public="{}")


@pytest.mark.parametrize(
    "message",
    [
        'SecretSyncedError: could not get secret data from provider: key "db/users" was not found',
        "no key could decrypt secret (MONGODB_BACKUP_PASSWORD, MONGODB_BACKUP_USER)",
        "key MONGODB_BACKUP_PASSWORD: not found",
        "cannot read db/users: AccessDeniedException (403), the SecretStore isn't ready",
    ],
)
def test_a_suppliers_ordinary_message_stays_whole(message):
    assert redact(message, [b"0", b"true"], public='{"key": "db/users"}') == message


def test_a_shape_does_not_hide_the_rest_of_a_known_value():
    assert "Secret9" not in redact("password=x my\\u0026Secret9", [b"x my&Secret9"])


def test_a_file_in_a_secret_does_not_blank_the_host_that_it_shares_with_a_message():
    message = "dial mdb-rs0.db.svc.cluster.local:27017: refused"
    assert redact(message, [b"[output]\nhost = mdb-rs0.db.svc.cluster.local\n"]) == message
