"""As much of kubectl as the product's advice uses."""

import argparse
import json

from tests.simulation.world import applications
from tests.simulation.world.api import BACKUPS, CLUSTERS, PLURALS, RESTORES, annotations_of, labels_of
from tests.simulation.world.kubelet import stop_container

_PLURALS = {"psmdb": CLUSTERS, "psmdb-backup": BACKUPS, "psmdb-restore": RESTORES, "deploy": "deployments"}
READS = ("get", "describe", "logs")


class KubectlFailed(Exception):
    pass


def _parser():
    parser = argparse.ArgumentParser(exit_on_error=False)
    parser.add_argument("words", nargs="*")
    for option in (("-n", "--namespace"), ("-c",), ("-p",), ("--type",), ("--field-manager",), ("--replicas",)):
        parser.add_argument(*option, default="")
    for option in ("--context", "--kubeconfig"):
        parser.add_argument(option)
    for flag in ("--overwrite", "--ignore-not-found"):
        parser.add_argument(flag, action="store_true")
    return parser


def kubectl(world, arguments):
    """Raises KubectlFailed, also for what it does not know, or Refused."""
    if arguments[0] in READS:
        return
    given, unknown = _parser().parse_known_intermixed_args(arguments[: (*arguments, "--").index("--")])
    verb, *words = given.words
    if verb == "exec":
        site = world.sites[given.namespace]
        stop_container(world, site, site.members[words[0]], given.c)
        return
    if verb == "rollout":
        site = world.sites[given.namespace]
        applications.restart(world, site, site.workloads[words[-1]])
        return
    kind, name, *rest = [*words[0].split("/"), *words[1:]]
    plural = _plural_of(kind)
    where = plural, "" if plural == "namespaces" else given.namespace, name
    if unknown or (world.api.get(*where) is None and not given.ignore_not_found):
        raise KubectlFailed(f"unknown flags {unknown}" if unknown else f"there is no {kind} {name}")
    manager = given.field_manager or f"kubectl-{verb}"
    if verb in ("annotate", "label"):
        world.api.patch(*where, _metadata_patch(verb, world.api.get(*where), rest, given.overwrite), manager)
    elif verb == "patch":
        world.api.patch(*where, json.loads(given.p), manager)
    elif verb == "delete":
        for doomed in (name, *rest):
            own_kind, _, own_name = doomed.rpartition("/")
            world.api.delete(_plural_of(own_kind or kind), where[1], own_name, manager)
    elif verb == "scale":
        world.scale_operator(int(given.replicas))
    else:
        raise KubectlFailed(f"the model does not know kubectl {verb}")


def create(world, manifest, arguments):
    """kubectl create -f -. Returns the object."""
    namespace = arguments[arguments.index("-n") + 1]
    return world.api.create(PLURALS[manifest["kind"]], namespace, manifest, "kubectl-create")


def _plural_of(kind):
    return _PLURALS.get(kind, kind.removesuffix("s") + "s")


def _metadata_patch(verb, obj, pairs, overwrite):
    field, present = ("labels", labels_of(obj)) if verb == "label" else ("annotations", annotations_of(obj))
    changes = dict(pair.split("=", 1) if "=" in pair else (pair.removesuffix("-"), None) for pair in pairs)
    if not overwrite and any(value and present.get(key, value) != value for key, value in changes.items()):
        raise KubectlFailed("it is set already, and --overwrite is not given")
    return {"metadata": {field: changes}}
