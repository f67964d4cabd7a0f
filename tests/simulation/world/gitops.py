"""A tenant's repository, and the tool that applies it: kubectl or Flux."""

import json

from tests.simulation.world.api import Refused, Write, annotations_of, encoded
from tests.simulation.world.patches import merged

_FLUX = "kustomize-controller"
_FLUX_LABELS = {"kustomize.toolkit.fluxcd.io/name": "db", "kustomize.toolkit.fluxcd.io/namespace": "flux-system"}
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def secret_manifest(name, data, type_="Opaque"):
    return {"metadata": {"name": name}, "type": type_, "data": encoded(data)}


def _removals(last, manifest):
    """A merge patch that removes what the last apply had and this one lacks."""
    patch = {}
    for key, value in last.items():
        if isinstance(value, dict):
            if inner := _removals(value, manifest.get(key, {})):
                patch[key] = inner
        elif key not in manifest:
            patch[key] = None
    return patch


def _combined(removals, manifest):
    shared = (key for key in removals if isinstance(manifest.get(key), dict))
    return removals | manifest | {key: _combined(removals[key], manifest[key]) for key in shared}


class Repository:
    """A write that the API server refuses fails for the person, and changes nothing."""

    def __init__(self, site, tool):
        self._site, self.tool = site, tool
        self.manifests = {}
        self.history = []

    def for_site(self, site):
        """The same commits, none of which is applied there yet."""
        moved = Repository(site, self.tool)
        moved.manifests, moved.history = self.manifests, self.history
        return moved

    def commit(self, plural, name, patch):
        """Changes one manifest, and applies it."""
        self.history.append(((plural, name), self.manifests.get((plural, name))))
        self.manifests[plural, name] = merged(self.manifests.get((plural, name), {"metadata": {"name": name}}), patch)
        self.apply(plural, name)

    def revert(self):
        """Takes the last commit back. An object that it had added is pruned."""
        (plural, name), manifest = self.history.pop()
        if manifest is None:
            self.prune(plural, name)
        else:
            self.manifests[plural, name] = manifest
            self.apply(plural, name)

    def prune(self, plural, name):
        self.manifests.pop((plural, name), None)
        self._write("delete", plural, name, None, self.tool)

    def apply_all(self):
        for plural, name in self.manifests:
            self.apply(plural, name)

    def apply(self, plural, name):
        manifest, current = self.manifests[plural, name], self._site.get(plural, name)
        if self.tool == "flux":
            if current and "managedFields" in current["metadata"]:
                self._site.api.hand_over_fields(current, "kubectl", _FLUX)
            self._write("apply", plural, name, merged(manifest, {"metadata": {"labels": _FLUX_LABELS}}), _FLUX)
            return
        noted = merged(manifest, {"metadata": {"annotations": {_LAST_APPLIED: json.dumps(manifest)}}})
        last = json.loads(annotations_of(current).get(_LAST_APPLIED, "{}"))
        body = _combined(_removals(last, noted), noted)
        self._write("patch" if current else "create", plural, name, body, "kubectl-client-side-apply")

    def replace(self, plural, name):
        self._write("replace", plural, name, self.manifests[plural, name], "kubectl-replace")

    def _write(self, verb, plural, name, body, manager):
        try:
            self._site.api.write(Write(verb, plural, self._site.namespace, name, body, manager))
        except Refused:
            return
