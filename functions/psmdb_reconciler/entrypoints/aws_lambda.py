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
from ..model.hints import Hint, Sweep, sweeps_of
from ..psmdb.kinds import CLUSTER
from ..psmdb.objects import Obj, items, mapping, name_of, text
from ..reads.live import selected_namespaces
from . import cloudwatch, options

if TYPE_CHECKING:
    from ..bus.webhooks import Receiver

# A record is not begun with less time left than a slow one may take.
_RESERVE_MS = 30_000
_CREDENTIALS_MAX_AGE = 60


@cache
def _given() -> Obj:
    own = ("--sink", "--eks-cluster", "--eks-endpoint", "--eks-ca-file", "--webhook-secret-id")
    settings = (*map(options.setting, own), options.setting("--metrics-namespace", default="psmdb-reconciler"))
    given = options.from_environment(options.OF_ANY_SERVICE, options.FUNCTION_SETTINGS, *settings)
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
    if "Records" not in event:
        # Invoked directly, or by a rule: an exception is what makes Lambda retry.
        if hint := from_envelope(event):
            _handle(function, hint)
        return {}
    # A wrong setting fails the whole call, and not each record.
    _reconciler(function)
    failed = _failed_records(function, items(event, "Records"), context)
    if from_sqs := [record for record in failed if "receiptHandle" in record and "eventSourceARN" in record]:
        from ..bus.sqs_retries import retry_soon

        retry_soon(from_sqs)
    return {"batchItemFailures": [{"itemIdentifier": record["messageId"]} for record in failed]}


def _handle(function: str, hint: Hint) -> None:
    """Reports after each hint, so that a later timeout loses no metric."""
    reconciler = _reconciler(function)
    results, succeeded = reconciler.results, False
    before, swept_before = {(namespace, name): result for namespace, name, result in results.rows()}, results.swept_at
    try:
        handle(reconciler, hint)
        succeeded = True
    finally:
        # A warm function remembers other clusters too, whose cure another instance may have seen since.
        judged = {
            f"{namespace}/{name}": result
            for namespace, name, result in results.rows()
            if result is not before.get((namespace, name)) or _sweeps(hint, namespace, name)
        }
        could_read = not isinstance(hint, Sweep) or results.swept_at != swept_before
        swept, failed = isinstance(hint, Sweep), not (succeeded and could_read)
        cloudwatch.report_hint(_given()["metrics_namespace"], function, judged, swept=swept, failed=failed)


def _sweeps(hint: Hint, namespace: str, name: str) -> bool:
    """A sweep leaves a result as it is where nothing has changed, and has judged that cluster all the same."""
    return isinstance(hint, Sweep) and hint.namespace in ("", namespace) and name in (hint.clusters or (name,))


def _failed_records(function: str, records: list[Obj], context: Any) -> list[Obj]:
    failed, done = [], set[Hint]()
    for record in records:
        try:
            hint = from_envelope(parse_json(text(record, "body")))
            if hint and hint not in done:
                if context and context.get_remaining_time_in_millis() < _RESERVE_MS:
                    raise Retry("too little time is left")
                _handle(function, hint)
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
    names, failures, selector = defaultdict(list), {}, _given()["namespace_selector"]
    scopes = selected_namespaces(_kube(), selector) if selector else _given()["namespaces"] or [None]
    for scope in scopes:
        try:
            for obj in _kube().each(CLUSTER, scope, metadata_only=True):
                names[text(obj, "metadata", "namespace")].append(name_of(obj))
        except Failure as error:
            # An alarm of the stack counts this message.
            logs.warning("could not look at a namespace", namespace=scope, error=str(error))
            failures[scope] = error
    if failures and len(failures) == len(scopes):
        raise failures[scopes[0]]
    # With no cluster the functions still get a sweep, since an alarm takes their silence for a fault.
    sweeps = sweeps_of(names) or [Sweep(scope or "") for scope in scopes if scope not in failures][:1]
    send_now(_sink(), *sweeps)
    cloudwatch.report_fleet(_given()["metrics_namespace"], sum(map(len, names.values())))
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
