"""How a run begins: the clusters, the installation, and which kinds of step it takes."""

from dataclasses import dataclass, field, fields, replace

from tests.simulation.world.tasks import DAILY, HOURLY

_NEEDED_BY = {
    "tenants": {"two_tenants": True},
    "store": {"users": "store"},
    "backups": {"backups": True},
    "applications": {"applications": True, "starts_running": True},
    "bucket": {"backups": True, "starts_running": True, "starts_backed_up": True},
}


def _one_of(*choices):
    """The first is the default, and what a failure shrinks to. One that is repeated is drawn more often."""
    return field(default=choices[0], metadata={"choices": choices})


def _one_in(number):
    return _one_of(*[False] * (number - 1), True)


def _all_but_one_in(number):
    return _one_of(*[True] * (number - 1), False)


@dataclass(frozen=True)
class Shape:
    theme: str = _one_of(
        "all", "rotation", "tenants", "store", "certificates", "issuers", "keys", "backups", "bucket", "passwords",
        "applications",
    )  # fmt: skip
    two_tenants: bool = _one_in(12)
    tool: str = _one_of("kubectl", "flux")
    operator_version: str = _one_of("1.22.0", "1.22.0", "1.21.2")
    gated: bool = _one_in(4)
    starts_running: bool = _all_but_one_in(8)
    starts_backed_up: bool = _one_in(8)

    users: str = _one_of("operator", "operator", "git", "git", "generate", "store", "supplier")
    key: str = _one_of("operator", "operator", "git", "raw", "generate")
    certificate: str = _one_of("operator", "operator", "builtin", "builtin", "git", "issuer")
    extra_member: str | None = _one_of(None, None, None, "hidden", "nonvoting", "arbiter")
    sharded: bool = _one_in(6)
    backups: bool = _all_but_one_in(3)
    point_in_time: bool = _one_in(2)
    task_schedule: str | None = _one_of(None, None, None, DAILY, HOURLY)
    after_restore: bool = _one_in(2)
    pmm: str | None = _one_of(*[None] * 8, "token", "token", "token elsewhere", "no token")
    logrotate: bool = _one_in(3)
    custom_user: bool = _one_in(4)
    applications: bool = _one_in(8)
    sha_256_only: bool = _one_in(4)

    default_mode: str = _one_of("manual", "auto")
    one_process: bool = _all_but_one_in(12)
    stopped_function: str | None = _one_of(*[None] * 11, "restore-guard")
    login_probe: bool = _all_but_one_in(8)
    bucket_probe: bool = _all_but_one_in(8)
    seals: bool = _one_in(3)
    read_only: bool = _one_in(14)
    restarts_sidecars: bool = _one_in(2)
    rotation_groups: bool = _one_in(3)

    def suited_to_its_theme(self):
        suited = replace(self, **_NEEDED_BY.get(self.theme, {}))
        # Applications reach a sharded cluster through mongos, which the model lacks.
        return replace(suited, sharded=False) if suited.applications else suited

    def unusual(self):
        """What differs from the defaults."""
        return {part.name: value for part in fields(self) if (value := getattr(self, part.name)) != part.default}


CHOICES = {part.name: part.metadata["choices"] for part in fields(Shape)}
