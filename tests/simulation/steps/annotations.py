"""Each annotation is set, changed and removed. None stands for removal."""

from tests.simulation.first_day import ISSUER, PMM_SECRET
from tests.simulation.steps.registry import step
from tests.simulation.world.names import APP, CLUSTER, PAIRING

_NEW_TOKEN, _OWN_STORE, _NEIGHBOURS_STORE = "a new token", "its own store", "the neighbour's store"
_MISTAKES = ("atuo", "disabled", "absent", "Issuer/absent", "no name!", "whenever")

# For each annotation: its themes, its step's weight, and its values.
ANNOTATIONS = {
    "mode": ("", 1, ("auto", "auto", "auto", "manual", "manual", "disabled", "atuo", None)),
    "generate": ("passwords keys", 1, ("users", "keys", "both", None)),
    "users-source": ("store tenants", 1, (_OWN_STORE, _OWN_STORE, _OWN_STORE, _NEIGHBOURS_STORE, None)),
    "pmm-secret": ("passwords keys", 1, (PMM_SECRET, PMM_SECRET, "absent", None)),
    "tls-issuer": ("certificates issuers", 1, ("builtin", "builtin", f"Issuer/{ISSUER}", "Issuer/absent", None)),
    "tls-extra-names": ("certificates keys backups", 2, (*[f"db{n}.example.com" for n in range(5)], "no name!", None)),
    "rotate-ca": ("certificates keys applications", 2, (_NEW_TOKEN, _NEW_TOKEN, _NEW_TOKEN, None)),
    "rotate-ca-hold": ("certificates issuers", 1, ("trust", "issue", None, None)),
    "publish-ca": ("certificates", 1, ("true", None)),
    "change-issuer": ("issuers", 1, ("true", None)),
    "other-sites-have": ("issuers", 1, ("trust-00000000", None)),
    "rotate-passwords": ("rotation tenants store backups bucket applications", 4, (*[_NEW_TOKEN] * 5, None)),
    "rotate-every": ("rotation tenants applications", 2, ("12h", "12h", "90d", None)),
    "rotate-custom-users": ("rotation", 1, (APP, None, None)),
    "applications": ("applications", 1, (*[PAIRING] * 5, "no name!", None)),
    "rotate-applications": ("applications rotation", 2, ("orders", "orders", "orders", "absent", None)),
    "application-grace": ("applications", 1, ("1m", "1m", "2h", None)),
    "rotation-window": ("rotation tenants applications", 1, ("0 2 * * * for 3h", "whenever", None, None)),
    "rotation-priority": ("tenants", 2, ("10", "10", "-1", None)),
    "keep-credentials": ("keys backups bucket", 1, ("true", "true", "false", None)),
    "after-restore": ("backups bucket", 2, ("recover", "recover", None)),
    "ignore": ("keys", 1, ("EncryptionKeyReplaced=we know", "GeneratedByOperator=it is fine", None, None)),
}


def _meaning(simulation, tenant, value):
    neighbour = "blog" if tenant.site.namespace == "shop" else "shop"
    return {
        _NEW_TOKEN: f"t{simulation.world.clock.seconds}",
        _OWN_STORE: f"aws-secretsmanager://psmdb/{tenant.site.namespace}/{CLUSTER}",
        _NEIGHBOURS_STORE: f"aws-secretsmanager://psmdb/{neighbour}/{CLUSTER}",
    }.get(value, value)


def _mistakes(simulation, tenant):
    wrong = (*_MISTAKES, _meaning(simulation, tenant, _NEIGHBOURS_STORE))
    return [key for key in ANNOTATIONS if tenant.site.asked(key) in wrong]


def _enter(key, themes, weight, values):
    def annotate(simulation, tenant, value, by):
        simulation.reached[f"annotation {key}"] += 1
        value = _meaning(simulation, tenant, value)
        if by == "git":
            tenant.annotate(key, value)
        else:
            tenant.annotate_by_hand(key, value)

    annotate.__name__ = f"set_{key.replace('-', '_')}"
    step(*themes.split(), weight=weight, value=values, by=("git", "git", "git", "hand"))(annotate)


for _key, _entry in ANNOTATIONS.items():
    _enter(_key, *_entry)


@step(when=_mistakes, weight=3)
def correct_annotations(simulation, tenant):
    """Beside an error nothing is Ready, so a run that kept its mistakes would test little."""
    for key in _mistakes(simulation, tenant):
        tenant.annotate(key, None)
        tenant.annotate_by_hand(key, None)
    if tenant.site.workloads:
        tenant.annotate("applications", PAIRING)


@step("issuers", "applications", weight=2, to=("builtin", "builtin", f"Issuer/{ISSUER}"))
def ask_for_another_issuer(simulation, tenant, to):
    tenant.annotate("tls-issuer", to)
    tenant.annotate("change-issuer", "true")
