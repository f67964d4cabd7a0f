"""External Secrets Operator."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from ..psmdb.kinds import Kind
from ..psmdb.objects import Obj, dig, items, mapping, text
from ..psmdb.secret import Secret
from .supplier import Controller, Supplier

EXTERNAL_SECRET = Kind("ExternalSecret", "externalsecrets", "external-secrets.io", ("v1", "v1beta1"))
CLUSTER_EXTERNAL_SECRET = EXTERNAL_SECRET._replace(name="ClusterExternalSecret", plural="clusterexternalsecrets")
SECRET_STORE = EXTERNAL_SECRET._replace(name="SecretStore", plural="secretstores")


class ExternalSecret(Supplier):
    kind = EXTERNAL_SECRET
    refreshable = True

    @property
    def _policy(self) -> str:
        return text(self.spec, "target", "creationPolicy") or "Owner"

    @property
    def _template(self) -> Obj:
        return mapping(self.spec, "target", "template")

    @property
    def _only_templated_keys(self) -> bool:
        return bool(mapping(self._template, "data")) and self._template.get("mergePolicy") != "Merge"

    @property
    def _store_keys(self) -> list[tuple[str, str]]:
        """Each key in the store, with its SecretStore's name, which is empty for a ClusterSecretStore."""
        keys = []
        for entry in (*items(self.spec, "data"), *items(self.spec, "dataFrom")):
            store = mapping(entry, "sourceRef", "storeRef") or mapping(self.spec, "secretStoreRef")
            if key := text(entry, "remoteRef", "key") or text(entry, "extract", "key"):
                keys.append((key, "" if text(store, "kind") == "ClusterSecretStore" else text(store, "name")))
        return keys

    @property
    def target(self) -> str:
        if self._policy == "None" or dig(self.spec, "target", "manifest"):
            return ""
        return text(self.spec, "target", "name") or self.name

    @property
    def creates(self) -> bool:
        return self._policy != "Merge"

    def keeps_other_keys(self, secret: Secret | None) -> bool:
        return "Merge" in self._policy

    @property
    def declared_keys(self) -> frozenset[str] | None:
        templated = frozenset(mapping(self._template, "data"))
        if "Merge" in self._policy or self._template.get("templateFrom"):
            return None
        if self._only_templated_keys:
            return templated
        if self.spec.get("dataFrom"):
            return None
        return templated | {text(entry, "secretKey") for entry in items(self.spec, "data")}

    def spec_adding(self, keys: Sequence[str]) -> Obj:
        remote = next((key for key, _ in self._store_keys), "<key in the store>")
        spec: Obj = {"data": [{"secretKey": key, "remoteRef": {"key": remote, "property": key}} for key in keys]}
        if self._only_templated_keys:
            spec["target"] = {"template": {"data": {key: f"{{{{ .{key} }}}}" for key in keys}}}
        return spec

    def reads(self, changed: Callable[[str, str], bool]) -> bool:
        searches = any("find" in source for source in items(self.spec, "dataFrom"))
        return searches or any(changed(key, store) for key, store in self._store_keys)

    def refresh_annotations(self, token: str, now: datetime) -> dict[str, str]:
        # A refresh would have a generator make new passwords, though no store has changed them.
        if any(mapping(source, "sourceRef", "generatorRef") for source in items(self.spec, "dataFrom")):
            return {}
        policy, interval = text(self.spec, "refreshPolicy") or "Periodic", text(self.spec, "refreshInterval") or "1h"
        never = policy == "CreatedOnce" or (policy == "Periodic" and not interval.strip("0hms"))
        # The controller itself heeds the windows only at its interval.
        closed = policy == "Periodic" and not allow_a_refresh(mapping(self.spec, "syncWindows"), now)
        return {} if never or closed else {"force-sync": token}


class ClusterExternalSecret(ExternalSecret):
    """Stands for the ExternalSecret that it makes in each namespace that it selects."""

    kind = CLUSTER_EXTERNAL_SECRET

    def __init__(self, obj: Obj, entry: Obj | None = None) -> None:
        super().__init__(obj, entry)
        self.name = text(self.spec, "externalSecretName") or self.name
        self.spec = mapping(self.spec, "externalSecretSpec")

    def spec_adding(self, keys: Sequence[str]) -> Obj:
        return {"externalSecretSpec": super().spec_adding(keys)}


def allow_a_refresh(sync_windows: Obj, now: datetime) -> bool:
    """A window that we cannot read forbids a refresh, since one can rotate a database's passwords."""
    if not (windows := items(sync_windows, "windows")):
        return True
    try:
        return any(_is_open(window, now) for window in windows) == (text(sync_windows, "kind") == "allow")
    except (ValueError, OverflowError):
        return False


def _is_open(window: Obj, now: datetime) -> bool:
    import durationpy
    from croniter import croniter

    earliest = now - durationpy.from_str(text(window, "duration")) - timedelta(seconds=1)
    opened: datetime = croniter(text(window, "schedule"), earliest).get_next(datetime)
    return opened <= now


_MANAGED, _DATA_HASH = "reconcile.external-secrets.io/managed", "reconcile.external-secrets.io/data-hash"
CONTROLLER = Controller("External Secrets", (ExternalSecret,), labels=(_MANAGED,), annotations=(_DATA_HASH,))
