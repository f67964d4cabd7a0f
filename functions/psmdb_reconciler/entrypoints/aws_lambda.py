"""The Lambda handlers that serverless.yml names. Their settings are PSMDB_RECONCILER_* variables."""

import base64
import time
from collections import defaultdict
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING, Any

from ..bus.events import BadEvent, from_envelope, parse_json
from ..bus.sinks import Sink, open_sink, send_now
from ..catalog import load_functions
from ..clients.kube import Kube
from ..engine import logs
from ..engine.reconciler import Reconciler
from ..engine.router import handle
from ..model.errors import Failure, Retry, Unreachable
from ..model.hints import Hint, sweeps_of
from ..psmdb.kinds import CLUSTER
from ..psmdb.objects import Obj, items, mapping, name_of, text
from ..reads.live import selected_namespaces
from . import options

if TYPE_CHECKING:
    from ..bus.webhooks import Receiver

# A record is not begun with less time left than a slow one may take.
_RESERVE_MS = 30_000
_CREDENTIALS_MAX_AGE = 60


@cache
def _given() -> Obj:
    own = ("--sink", "--eks-cluster", "--eks-endpoint", "--eks-ca-file", "--webhook-secret-id")
    given = options.from_environment(options.OF_ANY_SERVICE, options.FUNCTION_SETTINGS, *map(options.setting, own))
    logs.configure(given["log_level"])
    return given


@cache
def _kube() -> Kube:
    given = _given()
    if not given["eks_cluster"]:
        return Kube.from_kubeconfig(given["kubeconfig"], given["context"])
    from ..clients.eks import EksLogin

    return Kube(EksLogin(given["eks_cluster"], given["eks_endpoint"], given["eks_ca_file"]).configuration)


@cache
def _reconciler(function: str) -> Reconciler:
    return Reconciler(_kube(), options.settings_from(_given()), load_functions(function))


@cache
def _sink() -> Sink:
    return open_sink(_given()["sink"] or "")


def _run(function: str, event: Obj, context: Any) -> Obj:
    reconciler = _reconciler(function)
    if "Records" not in event:
        # Invoked directly, or by a rule: an exception is what makes Lambda retry.
        if hint := from_envelope(event):
            handle(reconciler, hint)
        return {}
    failed = _failed_records(reconciler, items(event, "Records"), context)
    if from_sqs := [record for record in failed if "receiptHandle" in record and "eventSourceARN" in record]:
        from ..bus.sqs_retries import retry_soon

        retry_soon(from_sqs)
    return {"batchItemFailures": [{"itemIdentifier": record["messageId"]} for record in failed]}


def _failed_records(reconciler: Reconciler, records: list[Obj], context: Any) -> list[Obj]:
    failed, done = [], set[Hint]()
    for record in records:
        try:
            hint = from_envelope(parse_json(text(record, "body")))
            if hint and hint not in done:
                if context and context.get_remaining_time_in_millis() < _RESERVE_MS:
                    raise Retry("too little time is left")
                handle(reconciler, hint)
                done.add(hint)
        except Exception as error:
            # A malformed record fails too, so that it ends in the dead-letter queue, where it can be read.
            foreseen = isinstance(error, Failure | BadEvent)
            logs.warning("a record failed", crash=None if foreseen else error, error=foreseen and str(error))
            failed.append(record)
    return failed


secret_wait = partial(_run, "secret-wait")
internal_sync = partial(_run, "internal-sync")
pmm_enable = partial(_run, "pmm-enable")
tls = partial(_run, "tls")
restore_guard = partial(_run, "restore-guard")


def rotation(event: Obj, context: Any) -> Obj:
    """Secrets Manager's rotation function."""
    from ..engine.prober import WayToMongoDb
    from ..operations.aws_rotation import rotate_step
    from ..operations.live import LiveContext

    reconciler = _reconciler("secret-wait")
    live = LiveContext(_kube(), None, reconciler.settings, WayToMongoDb())
    rotate_step(live, reconciler.namespaces(), event, (context.get_remaining_time_in_millis() - _RESERVE_MS) / 1000)
    return {}


def sweep(event: Obj, context: Any) -> Obj:
    """Only lists the clusters: each few go on the bus as a sweep of their own."""
    names, failures, selector = defaultdict(list), [], _given()["namespace_selector"]
    scopes = selected_namespaces(_kube(), selector) if selector else _given()["namespaces"] or [None]
    for scope in scopes:
        try:
            for obj in _kube().each(CLUSTER, scope, metadata_only=True):
                names[text(obj, "metadata", "namespace")].append(name_of(obj))
        except Failure as error:
            # An alarm of the stack counts this message.
            logs.warning("could not look at a namespace", namespace=scope, error=str(error))
            failures.append(error)
    if failures and len(failures) == len(scopes):
        raise failures[0]
    sweeps = sweeps_of(names)
    send_now(_sink(), *sweeps)
    return {"sweeps": len(sweeps)}


@lru_cache(maxsize=1)
def _receiver(period: float) -> "Receiver":
    """Made again in each period, so that a rotated credential takes effect."""
    from ..bus.webhooks import Receiver
    from ..clients.stores import aws_secrets_manager

    # From Secrets Manager, since a function's variables show in its CloudFormation template.
    secret_id = _given()["webhook_secret_id"]
    stored = aws_secrets_manager.read(secret_id, options.settings_from(_given()))[0] if secret_id else {}
    if not isinstance(stored, dict):
        raise Unreachable("its value is not a JSON object")
    return Receiver(options.from_environment(options.webhook_settings()) | stored)


def webhooks(event: Obj, context: Any) -> Obj:
    from ..bus.events import Answer, Call

    body = text(event, "body")
    method = text(event, "requestContext", "http", "method")
    content = base64.b64decode(body) if event.get("isBase64Encoded") else body.encode(errors="replace")
    call = Call(method, mapping(event, "headers"), mapping(event, "queryStringParameters"), body=content)
    _, found, provider = text(event, "rawPath").rpartition("/hooks/")
    try:
        receiver = _receiver(time.time() // _CREDENTIALS_MAX_AGE)
        answer = receiver.receive(provider if found else "", call, lambda hint: send_now(_sink(), hint))
    except (Failure, Unreachable) as error:
        # An alarm of the stack counts this message. The caller may be anyone, and is told no more.
        logs.error("could not take a notification", error=str(error))
        answer = Answer(503, "try again\n")
    return {"statusCode": answer.status, "headers": answer.headers, "body": answer.body, "isBase64Encoded": False}
