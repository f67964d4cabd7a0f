"""Settings as flags and as PSMDB_RECONCILER_* variables, for the command line and for Lambda alike."""

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from ..model.errors import ConfigError
from ..model.settings import LONGEST_RECHECK_SECONDS, MODES, MOST_ROTATIONS, PROBES, RECHECK_SECONDS, Settings
from ..psmdb.objects import is_name
from ..psmdb.versions import Version, parse_version

Command = TypeVar("Command", bound=Callable[..., Any])
Decorator = Callable[[Any], Any]
_LABEL_KEY = re.compile(r"([a-z0-9][-a-z0-9.]{0,252}/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?", re.ASCII)


def setting(flag: str, *names: str, **attributes: Any) -> Decorator:
    variable = "PSMDB_RECONCILER_" + flag.removeprefix("--").replace("-", "_").upper()
    return click.option(flag, *names, **{"envvar": variable, "show_envvar": True, **attributes})


def list_setting(
    flag: str, *names: str, accepts: Callable[[str], bool] = bool, expected: str = "", **attributes: Any
) -> Decorator:
    """Takes its values repeated, or joined by commas."""

    def split(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
        words = tuple(dict.fromkeys(word for value in values for word in value.replace(",", " ").split()))
        for word in words:
            if not accepts(word):
                raise click.BadParameter(f"{word!r} is not {expected}")
        return words

    return setting(flag, *names, multiple=True, callback=split, **attributes)


def options(*decorators: Decorator) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _version(_context: click.Context, _option: click.Parameter, value: str | None) -> Version | None:
    if value and parse_version(value) is None:
        raise click.BadParameter("expected a version such as 1.19.1")
    return parse_version(value or "")


def namespace_name(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value and not is_name(value):
        raise click.BadParameter("expected a namespace name")
    return value


def _label_key(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value and not _LABEL_KEY.fullmatch(value):
        raise click.BadParameter("expected the key of a label, such as example.com/team")
    return value


def recipients(_context: click.Context, _option: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...]:
    """The error quotes nothing, since a person may have given the secret key by mistake."""
    words = tuple(dict.fromkeys(word for value in values for word in value.replace(",", " ").split()))
    if words:
        from ..clients.age import is_recipient

        if not all(map(is_recipient, words)):
            raise click.BadParameter("expected an age public key, which begins with age1, as age-keygen -y prints it")
    return words


KUBECONFIG = setting("--kubeconfig", metavar="PATH", help="The kubeconfig file. By default, the one that kubectl uses.")
CONTEXT = setting("--context", metavar="NAME", help="The kubeconfig's context. By default, the current one.")
ALL_NAMESPACES = setting("--all-namespaces", "-A", is_flag=True, help="Work in every namespace.")
NAMESPACES = list_setting(
    "--namespace", "-n", "namespaces", accepts=is_name, expected="a namespace name", metavar="NAME",
    help="The namespace to work in. It may be repeated.",
)  # fmt: skip
NAMESPACE_SELECTOR = setting(
    "--namespace-selector", metavar="LABELS",
    help="In place of -n, serve the namespaces with these labels. They are listed again every 10 seconds.",
)  # fmt: skip
LOG_LEVEL = setting(
    "--log-level", type=click.Choice(["debug", "info", "warning", "error"]), default="info", show_default=True,
    help="Log only the lines of this level and above.",
)  # fmt: skip
OF_ANY_SERVICE = options(NAMESPACES, NAMESPACE_SELECTOR, CONTEXT, KUBECONFIG, LOG_LEVEL)
OPERATOR_VERSION = setting(
    "--operator-version", callback=_version, metavar="VERSION",
    help="The version of the running operator, which decides PMM3 support and the cert-manager fix. By default it is"
    " the image tag of the operator's Deployment, or crVersion where that Deployment cannot be seen.",
)  # fmt: skip
MONGODB_TLS = setting("--mongodb-insecure-tls", is_flag=True, help="Do not verify MongoDB's certificate.")
PMM_TLS = options(
    setting(
        "--pmm-ca-file", type=click.Path(exists=True, dir_okay=False),
        help="Verify the PMM server against this CA, in place of the system's CAs. PMM's own default is a self-signed"
        " certificate, which gives the status Unknown until this flag or --pmm-insecure-tls is set.",
    ),
    setting("--pmm-insecure-tls", is_flag=True, help="Do not verify PMM's certificate."),
)  # fmt: skip
PROBES_SETTING = list_setting(
    "--probes", accepts=(*PROBES, "none").__contains__, expected="login, pmm, store, bucket or none",
    default=[",".join(PROBES)], show_default=True, metavar="LIST",
    help="Which servers outside Kubernetes may be asked: any of login (MongoDB), pmm, store and bucket, or none.",
)  # fmt: skip
STORE_SETTINGS = options(
    list_setting(
        "--allow-store-path", "allowed_store_paths", metavar="GLOB",
        help="The store paths that the annotation users-source may name, such as vault://secret/{namespace}/*."
        " By default none is allowed.",
    ),
    list_setting(
        "--allow-store-write", "allowed_store_writes", metavar="GLOB",
        help="The allowed store paths that a rotation may also write. By default it may write none.",
    ),
    setting("--vault-address", metavar="URL", help="The address of the Vault that users-source reads."),
    setting(
        "--vault-role", metavar="ROLE",
        help="Log in to Vault under this role, with the pod's service account. Without it, VAULT_TOKEN is used.",
    ),
    setting(
        "--vault-auth-mount", metavar="PATH", default="kubernetes", show_default=True,
        help="The path at which Vault's Kubernetes auth method is mounted.",
    ),
)  # fmt: skip
CLOUD_IDENTITY = list_setting(
    "--allow-cloud-identity", "allowed_cloud_identity", metavar="GLOB",
    help="The backup storages with no key of their own that may be reached with this program's cloud identity, such as"
    " s3://backups/{namespace}/*. By default none is allowed.",
)  # fmt: skip
MAX_ROTATIONS = setting(
    "--max-rotations", type=click.IntRange(1, MOST_ROTATIONS), metavar="N",
    help="How many clusters may rotate their passwords at once. By default one does.",
)  # fmt: skip
FUNCTION_SETTINGS = options(
    setting(
        "--default-mode", type=click.Choice(MODES), default="manual", show_default=True,
        help="The mode of the clusters that have no mode annotation.",
    ),
    setting("--read-only", is_flag=True, help="Write nothing in any mode, and report only through logs and metrics."),
    PROBES_SETTING,
    setting(
        "--recheck-seconds", type=click.IntRange(1, LONGEST_RECHECK_SECONDS), default=RECHECK_SECONDS,
        show_default=True, metavar="N",
        help="How many seconds the proof of a login, a PMM credential or a backup lasts. The most is 30 days.",
    ),
    STORE_SETTINGS,
    MAX_ROTATIONS,
    setting(
        "--rotation-namespace", callback=namespace_name, metavar="NAME",
        help="The namespace of the Lease by which rotations take turns. By default it is the first -n in alphabetical"
        " order, or else the namespace default.",
    ),
    setting(
        "--rotation-group-label", callback=_label_key, metavar="KEY",
        help="Namespaces with different values of this label neither wait for nor halt each other's rotations.",
    ),
    setting(
        "--delete-recovery-secrets", is_flag=True,
        help="Delete the Secrets that recoveries have left, once they have served. This needs the right to"
        " delete Secrets.",
    ),
    setting(
        "--refresh-storage-credentials", is_flag=True,
        help="In mode auto, give the backup agents a changed storage key. This needs the right to patch a"
        " cluster's status.",
    ),
    setting(
        "--restart-sidecars", is_flag=True,
        help="In mode auto, and after a rotation, restart a sidecar that has an old password. This needs the right to"
        " use pods/exec.",
    ),
    CLOUD_IDENTITY,
    setting(
        "--seal-to", multiple=True, callback=recipients, metavar="RECIPIENT",
        help="Keep a recovery kit beside each backup, encrypted to this age public key. It may be repeated. Kits are"
        " written even without the bucket probe.",
    ),
    OPERATOR_VERSION,
    MONGODB_TLS,
    PMM_TLS,
)  # fmt: skip


def webhook_settings() -> Decorator:
    from ..bus.webhooks import SENDERS

    wanted = {"--" + own.name.replace("_", "-"): own for sender in SENDERS.values() for own in sender.settings}
    return options(*(setting(flag, metavar=own.metavar, help=own.help) for flag, own in wanted.items()))


def settings_from(given: Mapping[str, Any], **overrides: Any) -> Settings:
    values = {name: given[name] for name in Settings.model_fields if given.get(name) is not None}
    if values.get("namespace_selector") and (values.get("namespaces") or given.get("all_namespaces")):
        raise ConfigError("--namespace-selector cannot be combined with -n or -A")
    if "probes" in values:
        values["probes"] = tuple(probe for probe in values["probes"] if probe != "none")
    return Settings.model_validate(values | ({"namespaces": ()} if given.get("all_namespaces") else {}) | overrides)


def from_environment(*decorators: Decorator) -> dict[str, Any]:
    command = click.command()(options(*decorators)(lambda: None))
    return command.make_context("settings", []).params
