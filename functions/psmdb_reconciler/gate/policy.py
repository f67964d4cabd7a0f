"""The gate's settings: rendered into the policy, and read back from an installed one."""

import json
import re
from dataclasses import dataclass, field
from importlib.resources import files

import yaml

from ..psmdb.kinds import POLICY, POLICY_BINDING
from ..psmdb.objects import PREFIX, Obj, dig, items, mapping, text

NAME = "psmdb-reconciler-gate"
PARTS = ("users", "tls", "keys")
SETTINGS_ANNOTATION = PREFIX + "gate-settings"
PROTECT_KEYS = PREFIX + "protect-keys"
ALLOW_REMOVAL = PREFIX + "allow-removal"
DEFAULT_ACCOUNTS = ("*:*percona-server-mongodb-operator", "*:*psmdb-operator")
_SETTINGS = ("accounts", "namespaces", "wait_for", "exempt")


def _source() -> str:
    return files(__package__).joinpath("policy.yaml").read_text(encoding="utf-8")


def denial_phrases() -> list[str]:
    """The fixed parts of the gate's messages, between which it puts names."""
    messages = (rule["messageExpression"] for rule in yaml.safe_load(_source())["validations"])
    return [literal for message in messages for literal in re.findall("'([^']*)'", message)]


def _any_of(globs: tuple[str, ...], prefix: str = "") -> str:
    patterns = (glob.replace(".", "[.]").replace("?", ".").replace("*", ".*") for glob in globs)
    return f"^{prefix}({'|'.join(patterns)})$"


@dataclass(frozen=True)
class Gate:
    accounts: tuple[str, ...] = DEFAULT_ACCOUNTS
    namespaces: tuple[str, ...] = ()
    wait_for: tuple[str, ...] = ("users",)
    exempt: tuple[str, ...] = ()
    outdated: bool = field(default=False, kw_only=True)
    """Whether an installed gate holds what operator 1.24 adds to a running cluster."""
    helm_release: str = field(default="", kw_only=True)
    """NAMESPACE/NAME of the release that owns an installed gate."""

    def __post_init__(self) -> None:
        for values, pattern, expected in (
            (self.accounts, r"[-a-z0-9*?]+:[-a-z0-9.*?]+", "a service account as NAMESPACE:NAME"),
            (self.namespaces, r"[-a-z0-9*?]+", "a namespace name, with * and ? as wildcards"),
            (self.wait_for, "|".join(PARTS), "users, tls or keys"),
            (self.exempt, r"[-a-z0-9]+/[-a-z0-9.]+", "a Secret as NAMESPACE/NAME"),
        ):
            for value in values:
                if not re.fullmatch(pattern, value):
                    raise ValueError(f"{value!r} is not {expected}")

    @classmethod
    def from_policy(cls, policy: Obj) -> "Gate":
        """Raises ValueError where the settings annotation is missing or garbled."""
        annotations = mapping(policy, "metadata", "annotations")
        release = (text(annotations, f"meta.helm.sh/release-{part}") for part in ("namespace", "name"))
        variables = [variable.get("name") for variable in items(policy, "spec", "variables")]
        try:
            stored = json.loads(text(annotations, SETTINGS_ANNOTATION))
            return cls(
                *(tuple(stored[key]) for key in _SETTINGS),
                outdated="backupAgents" not in variables,
                helm_release="/".join(filter(None, release)),
            )
        except (KeyError, TypeError) as error:
            raise ValueError("incomplete settings") from error

    def flags(self) -> list[str]:
        """The flags with which the gate command prints these settings."""
        given = {
            "--operator-service-account": () if self.accounts == DEFAULT_ACCOUNTS else self.accounts,
            "--namespace": self.namespaces,
            "--wait-for": self.wait_for if self.namespaces else (),
            "--except": self.exempt,
        }
        return [f"{flag}={value}" for flag, values in given.items() for value in values]

    def matches_account(self, namespace: str, name: str) -> bool:
        return re.match(_any_of(self.accounts), f"{namespace}:{name}") is not None

    def parts_held(self, namespace: str, labels: Obj) -> frozenset[str]:
        listed = self.wait_for if re.match(_any_of(self.namespaces), namespace) else ()
        return frozenset(part for part in PARTS if part in listed or labels.get(label_for(part)) == "true")

    def manifests(self, *, audit: bool = False) -> list[Obj]:
        source = _source()
        for marker, value in {
            "__ACCOUNTS__": _any_of(self.accounts, "system:serviceaccount:"),
            "__NAMESPACES__": _any_of(self.namespaces),
            "__WAIT_FOR__": self.wait_for,
            "__EXEMPT__": self.exempt,
        }.items():
            source = source.replace(marker, json.dumps(value, separators=(",", ":")))
        settings = json.dumps({key: getattr(self, key) for key in _SETTINGS}, sort_keys=True, separators=(",", ":"))
        return [
            {
                "apiVersion": POLICY.api_version,
                "kind": POLICY.name,
                "metadata": {"name": NAME, "annotations": {SETTINGS_ANNOTATION: settings}},
                "spec": yaml.safe_load(source),
            },
            {
                "apiVersion": POLICY_BINDING.api_version,
                "kind": POLICY_BINDING.name,
                "metadata": {"name": NAME},
                "spec": {"policyName": NAME, "validationActions": ["Audit", "Warn"] if audit else ["Deny"]},
            },
        ]


def denies(binding: Obj | None) -> bool:
    return "Deny" in (dig(binding, "spec", "validationActions") or ())


def protects_keys(policy: Obj) -> bool:
    """An installed policy may be older than the protect-keys label."""
    return any(PROTECT_KEYS in text(rule, "expression") for rule in items(policy, "spec", "validations"))


def label_for(part: str) -> str:
    return f"{PREFIX}wait-for-{part}"
