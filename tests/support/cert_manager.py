"""The real cert-manager controller as a local process, and a stand-in for its admission webhook."""

import base64
import json
from contextlib import contextmanager

from psmdb_reconciler.psmdb.kinds import Kind
from psmdb_reconciler.sandbox.control_plane import open_crd
from psmdb_reconciler.sandbox.processes import free_port, running
from tests.support.http import server_tls, serving
from tests.support.real_operator import assert_on_loopback

REQUEST = Kind("CertificateRequest", "certificaterequests", "cert-manager.io")
WEBHOOK = Kind("MutatingWebhookConfiguration", "mutatingwebhookconfigurations", "admissionregistration.k8s.io")
WEBHOOK_NAME = "webhook.cert-manager.io"


def _review(handler, body):
    """The operator's check: a sound request must gain its author's name, and a garbled one must be denied."""
    review = json.loads(body)
    request = review.pop("request")
    patch = [{"op": "add", "path": "/spec/username", "value": request["userInfo"]["username"]}]
    response = {
        "uid": request["uid"],
        "allowed": base64.b64decode(request["object"]["spec"]["request"]).startswith(b"-----BEGIN"),
        "status": {"message": "spec.request is not a PEM certificate request"},
        "patchType": "JSONPatch",
        "patch": base64.b64encode(json.dumps(patch).encode()).decode(),
    }
    handler.reply(200, review | {"response": response})


@contextmanager
def _webhook_stand_in(plane):
    """The real one cannot be bound to loopback alone."""
    with serving(_review, server_tls(plane.directory)) as port:
        authority = base64.b64encode((plane.directory / "ca.crt").read_bytes()).decode()
        rule = {"apiGroups": [REQUEST.group], "apiVersions": ["v1"], "resources": [REQUEST.plural]}
        webhook = {
            "name": WEBHOOK_NAME,
            "clientConfig": {"url": f"https://localhost:{port}", "caBundle": authority},
            "rules": [rule | {"operations": ["CREATE"]}],
            "namespaceSelector": {"matchExpressions": [{"key": "no-webhook", "operator": "DoesNotExist"}]},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        plane.apply(WEBHOOK, None, {"metadata": {"name": "cert-manager"}, "webhooks": [webhook]})
        yield


@contextmanager
def real_cert_manager(plane, binary, flags):
    acme = [Kind(name, f"{name.lower()}s", "acme.cert-manager.io") for name in ("Order", "Challenge")]
    plane.install_crds([open_crd(kind) for kind in (REQUEST, *acme)])
    command = [
        binary,
        f"--kubeconfig={plane.kubeconfig}",
        *flags,
        "--leader-elect=false",
        "--controllers=*,-orders,-challenges,-certificaterequests-issuer-acme",
        "--dns01-recursive-nameservers=127.0.0.1:1",
        f"--metrics-listen-address=127.0.0.1:{free_port()}",
        f"--internal-healthz-listen-address=127.0.0.1:{free_port()}",
        "--v=2",
    ]
    with _webhook_stand_in(plane), running(command, plane.directory / "cert-manager.log") as process:
        process.wait_until(lambda: b"starting controller" in process.log.read_bytes())
        assert_on_loopback(process)
        yield process
