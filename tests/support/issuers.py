"""A change of issuer on the real API server, with stand-ins for the operator, cert-manager and the pods."""

from datetime import UTC, datetime
from functools import partial

from psmdb_reconciler.certificates import pki
from psmdb_reconciler.certificates.issuer_stages import STAGE_KEY
from psmdb_reconciler.psmdb.kinds import CERTIFICATE, CLUSTER, ISSUER
from psmdb_reconciler.psmdb.objects import name_of
from psmdb_reconciler.suppliers.cert_manager import CERT_MANAGER_LABEL, CERT_MANAGER_NAME, issuer_named_by, issuer_of
from tests.support.samples import leaf_of, tls_data

TLS = ("mdb-ssl", "mdb-ssl-internal")
AUTHORITIES = {f"Issuer/{name}": pki.new_authority(name, datetime.now(UTC)) for name in ("one", "two", "operators")}


def cert_manager(world):
    """Issues where a Certificate's Secret is absent or names another issuer, and marks it."""
    for request in world.kube.each(CERTIFICATE, world.name):
        issuer, name = issuer_named_by(request), request["spec"]["secretName"]
        secret, (kind, _, issuer_name) = world.secret(name), issuer.partition("/")
        marks = {CERT_MANAGER_NAME: name_of(request), "cert-manager.io/issuer-kind": kind}
        marks["cert-manager.io/issuer-name"] = issuer_name
        stands = secret and issuer_of(secret) == issuer
        data = {} if stands else tls_data(request["spec"]["dnsNames"], authority=AUTHORITIES[issuer])
        world.put_secret(name, data, labels={CERT_MANAGER_LABEL: "true"}, annotations=marks)


def start_from(world, operator, source):
    for name in ("one", "two"):
        world.create(ISSUER, name, {"ca": {"secretName": name}})
    cluster = world.create_cluster(asks={"tls-issuer": source} if source in ("builtin", *AUTHORITIES) else {})
    if source == "the operator's cert-manager":
        owner = {"apiVersion": CLUSTER.api_version, "kind": CLUSTER.name, "name": "mdb", "uid": cluster.uid}
        owned = {"ownerReferences": [owner | {"controller": True}]}
        world.create(ISSUER, "operators", {"ca": {"secretName": "mdb-ca-cert"}}, **owned)
        for name in TLS:
            spec = {"secretName": name, "dnsNames": ["localhost"], "issuerRef": {"kind": "Issuer", "name": "operators"}}
            world.create(CERTIFICATE, name, spec, **owned)
    elif source == "the user's":
        world.put_secret("mdb-ssl", tls_data())
    world.reconcile()
    cert_manager(world)
    operator.reconcile(world.cluster())
    world.roll()
    world.reconcile()


def ask(world, issuer, **more):
    world.annotate({"tls-issuer": issuer, "change-issuer": "true"} | more)


def trusted(world, name="mdb-ssl"):
    return pki.load_certificates(world.data(name)["ca.crt"])


def mounted(world):
    return [secret for name in TLS if (secret := world.secret(name))]


def tls_pass(world, **settings):
    world.reconciler("tls", **settings).reconcile(world.name, "mdb")


def settle(world, by=None, rounds=9):
    """Rolls the pods after each look, and sees that those before and those after accept each other in every role."""
    for _ in range(rounds):
        before = mounted(world)
        for _ in range(2):
            (by or partial(tls_pass, world))()
            cert_manager(world)
        after = mounted(world)
        for one, other in ((before, after), (after, before)):
            for role in (0, -1):
                assert pki.chain_to([leaf_of(one[role])], pki.load_certificates(other[role].data["ca.crt"]))
        world.roll()


def assert_issued_by(world, issuer):
    (ssl,) = mounted(world)
    ours = issuer == "builtin"
    authority = trusted(world, "mdb-reconciler-ca")[0] if ours else AUTHORITIES[issuer].certificate
    assert trusted(world) == [authority]
    assert pki.signed_by(leaf_of(ssl), authority) is True
    requests = [
        certificate
        for certificate in world.kube.each(CERTIFICATE, world.name)
        if certificate["spec"]["secretName"] in TLS
    ]
    assert [issuer_named_by(request) for request in requests] == ([] if ours else [issuer])
    assert STAGE_KEY not in ssl.annotations
    assert ssl.controller == {}
    assert ssl.made_by_us == ours
    world.reconcile()
    assert world.status("tls") == "Ready"
