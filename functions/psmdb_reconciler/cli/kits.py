"""Writes a recovery kit, and turns one back into manifests."""

import json
import os
import shlex
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import click
import yaml

from ..clients import age
from ..entrypoints import options
from ..kits.comeback import STEP
from ..kits.contents import kit_of
from ..kits.format import BY_HAND, MOST_BYTES
from ..model.errors import GiveUp
from ..model.snapshot import Caller, Snapshot
from ..operations import unseal as unsealing
from ..operations.kit_gaps import gaps_in_kit
from ..operations.unseal import Unsealed
from ..operations.unseal_access import Wish, keys_in_environment, open_kit
from ..psmdb.buckets import PROTOCOLS, Bucket, NoAccess, Protocol
from ..psmdb.objects import is_name, name_of, text
from ..psmdb.storage import RESYNCING, storages
from ..reads.live import ClusterSource
from .buckets import BUCKET_ACCESS, READ_ALL, TIME, download_progress
from .live import SCOPE, cluster_named, connect
from .output_file import write_privately
from .render import paragraph, say
from .stop import Stop, printable

_URL_SCHEMES: dict[str, Protocol] = {"s3": "s3", "gs": "gs", "azure": "azure"}
_FIRST_LINE = "This file holds passwords and keys. In this order:"
_LARGEST_IDENTITY = 1 << 20
# The operator adds to a cluster's name for its StatefulSets and their revisions.
_LONGEST_NAME = 22


@click.command()
@click.argument("cluster")
@click.option(
    "--to", "recipients", multiple=True, required=True, callback=options.recipients, metavar="RECIPIENT",
    help="Encrypt to this age public key, which begins with age1. It may be repeated.",
)  # fmt: skip
@click.option(
    "--output-file",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the kit to this file, which must not exist.",
)
@SCOPE
@options.OPERATOR_VERSION
def seal(**given: Any) -> None:
    """Write all that a cluster needs to come back to one file, encrypted with age. It changes nothing.

    \b
      psmdb-reconciler seal mdb -n db --to age1... --output-file mdb.age

    It tries no password. It exits 1 if it wrote a kit, but a Secret is missing or faulty, the encryption key is in
    doubt or a login is known to fail. It exits 2 if it wrote none.
    """
    if not given["recipients"]:
        raise click.UsageError("--to needs a recipient")
    if given["output_file"].resolve().exists():
        raise Stop(
            f"{given['output_file']} exists. An earlier kit may be the only one for its backups; name a new file"
        )
    live = connect(given, given["context"], ())
    target = cluster_named(live, given)
    view = live.view(target.namespace, ClusterSource)
    if (cluster := view.source.cluster(target.name)) is None:
        raise Stop(f"{target} is gone")
    snapshot = Snapshot(view, cluster, caller=Caller.DOCTOR)
    if snapshot.users is None and snapshot.internal is None:
        raise Stop(f"{target} has no passwords to seal: Secret {cluster.users_secret} does not exist")
    kit = kit_of(snapshot)
    write_privately(given["output_file"], age.encrypt(kit.to_text().encode(), given["recipients"]))
    click.echo(
        f"Sealed {target}. Secrets: {len(kit.secrets)}. Generations of passwords and keys: {len(kit.generations)}."
    )
    click.echo("Keep this file, and seal a new one after each change of a password, a key or the spec.")
    if not any(storage.provider in PROTOCOLS for storage in storages(snapshot.cluster)):
        say(
            "The cluster has no backup storage in S3, GCS or Azure. A kit holds no data, so unseal will have nothing"
            f" to restore. {BY_HAND}"
        )
    if gaps := list(gaps_in_kit(snapshot, live.prober(snapshot))):
        for gap in gaps:
            say(gap)
        sys.exit(1)


def _cluster_name(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is not None and not (is_name(value) and len(value) <= _LONGEST_NAME and "." not in value):
        raise click.BadParameter(f"expected a cluster's name, of up to {_LONGEST_NAME} characters")
    return value


@click.command()
@click.argument("source", metavar="FILE|URL")
@click.option(
    "--identity",
    "-i",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file that holds the age identity, which opens the kit.",
)
@click.option(
    "--namespace",
    "-n",
    callback=options.namespace_name,
    metavar="NAME",
    help="Bring the cluster back in this namespace, and not in its own.",
)
@click.option(
    "--as",
    "rehearsal_name",
    callback=_cluster_name,
    metavar="NAME",
    help="Rehearse the restore, as a second cluster of this name.",
)
@click.option(
    "--storage", default="", metavar="NAME", help="With a FILE, read this storage of the cluster, and not the main one."
)
@click.option("--backup", default="", metavar="NAME", help="Take this backup, by its name in the bucket.")
@TIME
@READ_ALL
@BUCKET_ACCESS
@click.option(
    "--output-file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the manifests to this file, and not to standard output.",
)
def unseal(**given: Any) -> None:
    """Check a backup, and print the Secrets, the cluster and the Restore that bring it back.

    By default it takes the newest backup, and all the oplog after it. URL is s3://, gs:// or azure://BUCKET/PREFIX.
    The bucket's key comes from the environment, under the names that it has in a storage's Secret.

    \b
      psmdb-reconciler unseal s3://backups/mdb --identity key.txt --output-file back.yaml
      psmdb-reconciler unseal mdb.age --identity key.txt --as rehearsal --output-file try.yaml
    """
    if given["rehearsal_name"] and given["time"]:
        raise click.UsageError("--as takes no --time: for that the operator must write to the source's bucket")
    output: Path | None = given["output_file"]
    if output and output.resolve().is_file() and not _holds_manifests(output.resolve()):
        raise Stop(f"{output} exists, and is not a file that unseal wrote; name another")
    with download_progress() as progress:
        wish = Wish(
            _identities(given["identity"]),
            {name: os.fsencode(value) for name, value in os.environ.items()},
            options.settings_from(given),
            namespace=given["namespace"] or "",
            rehearsal_name=given["rehearsal_name"] or "",
            storage=given["storage"],
            backup=given["backup"],
            until=given["time"],
            reads_all=given["read_all"],
            progress=progress,
        )
        unsealed = _unseal(given["source"], wish)
    _report(unsealed, output)


def _holds_manifests(path: Path) -> bool:
    """Only what unseal wrote can be had again. A kit or an identity cannot."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(_FIRST_LINE) + 2) == f"# {_FIRST_LINE}".encode()
    return False


def _read(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(most + 1)
    except OSError as error:
        raise Stop(f"{path} cannot be read: {error.strerror}") from None
    if len(content) > most:
        raise Stop(f"{path} is larger than {most >> 20} MiB, and so not what is asked for")
    return content


def _identities(path: Path) -> list[Any]:
    try:
        return age.identities_in(_read(path, _LARGEST_IDENTITY))
    except GiveUp as error:
        raise Stop(f"{path} is no identity file: {error}") from None


def _unseal(source: str, wish: Wish) -> Unsealed:
    if "://" not in source:
        return unsealing.from_file(open_kit(_read(Path(source), 2 * MOST_BYTES), source, wish), wish)
    try:
        return unsealing.from_bucket(_bucket_at(source, wish), wish)
    except NoAccess as reason:
        raise Stop(f"that bucket cannot be read: {reason}") from None


def _bucket_at(url: str, wish: Wish) -> Bucket:
    """For S3 the endpoint and the region are the ones that the AWS tools would use."""
    scheme, _, rest = url.partition("://")
    name, *path = [part for part in rest.split("/") if part] or [""]
    if (protocol := _URL_SCHEMES.get(scheme)) is None:
        raise Stop("a URL begins with s3://, gs:// or azure://; --bucket-endpoint names the server")
    variables = os.environ if scheme == "s3" else {}
    endpoint = (
        wish.settings.bucket_endpoint or variables.get("AWS_ENDPOINT_URL_S3") or variables.get("AWS_ENDPOINT_URL")
    )
    region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION", "")
    keys = keys_in_environment(protocol, wish.environment)
    return Bucket(protocol, name, "/".join(path), (endpoint or "").rstrip("/"), region, keys)


def _steps(unsealed: Unsealed, file: str) -> list[str]:
    cluster = unsealed.comeback.cluster
    name, where = name_of(cluster), ("-n", text(cluster, "metadata", "namespace"))

    def kubectl(verb: str, *arguments: str) -> str:
        return shlex.join(("kubectl", verb, f"psmdb/{name}", *arguments, *where))

    steps = [
        shlex.join(("kubectl", "create", "-f", file, "-l", f"{STEP}=cluster")),
        kubectl("wait", "--for=jsonpath={.status.state}=ready", "--timeout=30m"),
    ]
    if text(cluster, "metadata", "annotations", RESYNCING):
        agents_have_a_storage = kubectl("wait", "--for=jsonpath={.status.backupConfigHash}", "--timeout=5m")
        steps.append(f"{agents_have_a_storage} && {kubectl('annotate', f'{RESYNCING}-')}")
    steps.append(shlex.join(("kubectl", "create", "-f", file, "-l", f"{STEP}=restore")))
    steps.append(shlex.join(("psmdb-reconciler", "recover", name, "--yes", "--wait", "24h", *where)))
    if resumption := unsealed.comeback.resumption:
        patch = json.dumps(resumption, separators=(",", ":"))
        steps.append(shlex.join(("kubectl", "patch", "psmdb", name, "--type=json", "-p", patch, *where)))
    return steps


def _report(unsealed: Unsealed, output: Path | None) -> None:
    """All but the manifests goes to standard error."""
    manifests, steps = unsealed.comeback.manifests, _steps(unsealed, str(output or "FILE"))
    header = "".join(f"# {printable(line)}\n" for line in (_FIRST_LINE, *steps))
    document = header + "".join(f"---\n{yaml.safe_dump(obj, sort_keys=False)}" for obj in manifests)
    with redirect_stdout(sys.stderr):
        for label, sentences in (("Checked:", unsealed.checked), ("Note:", unsealed.notes)):
            for sentence in sentences:
                paragraph(label, sentence, indent=0, label_width=10)
    if output:
        write_privately(output, document.encode())
    elif sys.stdout.isatty():
        raise Stop("the manifests hold passwords, so they are not printed to a terminal; add --output-file FILE")
    else:
        click.echo(document, nl=False)
    click.echo("\nOnce the operator runs and the namespace exists, in this order:\n", err=True)
    for step in steps:
        if unsealed.comeback.resumption and step is steps[-1]:
            click.echo("\nLook at your data. Only then turn on what was held back, such as the backups:\n", err=True)
        click.echo(f"  {printable(step)}", err=True)
