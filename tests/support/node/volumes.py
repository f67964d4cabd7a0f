"""A pod's volumes, as directories."""

import os
from pathlib import Path
from tempfile import mkdtemp

from psmdb_reconciler.psmdb.kinds import SECRET, VOLUME_CLAIM
from psmdb_reconciler.psmdb.objects import dig
from psmdb_reconciler.sandbox.control_plane import ACCOUNT
from tests.support.node.references import CONFIG_MAP, NotYet, data_of, field_of


class Volumes:
    def __init__(self, kube, pod, directory, claims):
        self._kube, self._pod, self._directory, self._claims = kube, pod, directory, claims
        self._namespace = pod["metadata"]["namespace"]
        self._group = dig(pod, "spec", "securityContext", "fsGroup") or 0
        self._written, self._account_token = {}, None
        self.paths = {}

    def refresh(self):
        """Makes each volume, and brings those that show an object up to date."""
        for volume in self._pod["spec"].get("volumes", ()):
            (kind,) = volume.keys() - {"name"}
            source, path = volume[kind], self._directory / volume["name"]
            if kind == "persistentVolumeClaim":
                path = self._claim(source["claimName"])
            path.mkdir(parents=True, exist_ok=True)
            path.chmod(0o777)
            if kind not in ("persistentVolumeClaim", "emptyDir"):
                self._write(path, self._files(kind, source), source["defaultMode"])
            self.paths[volume["name"]] = path

    def _claim(self, name):
        """By uid, so that data outlives the pod and not the claim."""
        if (claim := self._kube.get(VOLUME_CLAIM, self._namespace, name)) is None:
            raise NotYet(f"claim {name} not found")
        return self._claims / claim["metadata"]["uid"]

    def _files(self, kind, source):
        if kind == "projected":
            parts = [self._files(*part) for projected in source["sources"] for part in projected.items()]
            return {name: content for part in parts for name, content in part.items()}
        if kind == "serviceAccountToken":
            return {source["path"]: self._token()}
        if kind == "downwardAPI":
            return {item["path"]: field_of(self._pod, item["fieldRef"]).encode() for item in source["items"]}
        name = source.get("secretName") or source["name"]
        object_kind = {"secret": SECRET, "configMap": CONFIG_MAP}[kind]
        data = data_of(self._kube, object_kind, self._namespace, name, source.get("optional"))
        if "items" in source:
            return {item["path"]: data[item["key"]] for item in source["items"] if item["key"] in data}
        return data

    def _token(self):
        if self._account_token is None:
            path = self._kube.path(ACCOUNT, self._namespace, self._pod["spec"]["serviceAccountName"])
            answer = self._kube.request("POST", f"{path}/token", {"spec": {"expirationSeconds": 86400}})
            self._account_token = answer["status"]["token"].encode()
        return self._account_token

    def _write(self, path, files, mode):
        """All files change at once, through one link: a reader never sees a new key beside an old certificate."""
        before = self._written.get(path, {})
        if files == before:
            return
        version = Path(mkdtemp(prefix="..", dir=path))
        version.chmod(0o755)
        for name, content in files.items():
            (version / name).write_bytes(content)
            os.chown(version / name, 0, self._group)
            (version / name).chmod(mode | (0o440 if self._group else 0))
        (path / "..next").symlink_to(version.name)
        (path / "..next").replace(path / "..data")
        for name in files.keys() - before.keys():
            (path / name).symlink_to(f"..data/{name}")
        for name in before.keys() - files.keys():
            (path / name).unlink()
        self._written[path] = files
