import base64
import json
from urllib.parse import quote as in_a_url

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from psmdb_reconciler.model.redaction import WITHHELD, quote, redact
from tests.support.memory import cluster, snapshot_of

PASSWORDS = ["canary", "Canary", "canary and more", "not found-canary", 'p@ss/"canary"\\<&>', "canary 😀", "403canary"]
SPELLINGS = {
    "as it is": str,
    "in a URL": in_a_url,
    "JSON": json.dumps,
    "base64": lambda password: base64.b64encode(password.encode()).decode(),
    "a Go byte slice": lambda password: f"[{' '.join(map(str, password.encode()))}]",
}
GATE = (
    'reconcile users secret: create Users secret: secrets "psmdb-db-users" is forbidden: ValidatingAdmissionPolicy'
    " 'psmdb-reconciler-gate' with binding 'psmdb-reconciler-gate' denied request: psmdb-reconciler is "
)


def shown(message):
    return quote(snapshot_of(cluster({"secrets": {"users": "psmdb-db-users"}})), message)


@pytest.mark.parametrize("password", PASSWORDS)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_value_that_we_never_saw_is_withheld_in_every_spelling(spelling, password):
    message = f"could not update secret: {SPELLINGS[spelling](password)} is invalid"
    assert shown(message) == f"could not update secret: {WITHHELD} is invalid"


@pytest.mark.parametrize(
    "message",
    [
        "SecretSyncedError: could not get secret data from provider",
        "no key could decrypt secret (MONGODB_BACKUP_PASSWORD, MONGODB_BACKUP_USER)",
        "failed to get mongo client: ping mongo: auth error: (AuthenticationFailed)",
        'get users secret: Secret "psmdb-db-users" not found',
        GATE + "waiting for Secret psmdb-db-users with all ten MONGODB_* keys. Supply it, or annotate a new cluster"
        " with psmdb-reconciler/generate=users",
        GATE + "holding Secret internal-mdb-users: a MONGODB_* key of the users Secret is absent or empty."
        " Complete the users Secret",
        GATE + "holding TLS Secret mdb-ca-cert. Supply the ssl Secret of the cluster, or annotate the cluster with"
        " psmdb-reconciler/tls-issuer=builtin",
        GATE + "waiting for Secret mdb-mongodb-encryption-key with the encryption key. Supply it, or annotate a new"
        " cluster with psmdb-reconciler/generate=keys",
    ],
)
def test_known_phrases_public_names_and_our_own_advice_stay_whole(message):
    assert shown(message) == message


def test_our_own_words_vouch_for_nothing_beside_them():
    assert "canary" not in shown(GATE + "waiting for Secret canary with the encryption key. Supply it, canary")


@pytest.mark.parametrize("word", ["secret", "Secret", "password", "found", "forbidden", "..."])
def test_one_word_of_a_known_phrase_is_not_known(word):
    assert shown(f"cannot parse {word}") == f"cannot parse {WITHHELD}"


def test_a_long_message_is_cut():
    assert len(redact("not found " * 100_000)) <= 600


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.text("ab\\u0dD8%&#x;=\"' \n{[", max_size=30))
def test_unknown_text_leaves_only_the_mark(message):
    assert redact(message, ["", "."]) in ("", WITHHELD)
