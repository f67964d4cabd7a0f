"""The model's buckets, as the storage library would show them, and the age identity that opens their kits."""

import json
from contextlib import nullcontext
from functools import lru_cache
from types import SimpleNamespace

import pyrage

IDENTITY = pyrage.x25519.Identity.generate()
RECIPIENT = str(IDENTITY.to_public())


@lru_cache(64)
def opened(kit):
    """age's output differs each time, so no step and no invariant goes by a kit's bytes or its size."""
    return json.loads(pyrage.decrypt(kit, [IDENTITY]))


def open_store(simulation, bucket, allowance):
    return nullcontext(_Store(simulation, bucket))


class _Store:
    def __init__(self, simulation, address):
        self._simulation, self._namespace = simulation, address.name
        self._key = tuple(value for _, value in address.keys)

    @property
    def _objects(self):
        """Only a person at the keyboard has a cloud identity that may read a bucket."""
        process, bucket = self._simulation.caller(), self._simulation.world.sites[self._namespace].bucket
        if bucket.down:
            raise OSError("status code: 503")
        if not (self._key in bucket.keys if self._key else "--allow-cloud-identity" in process.arguments):
            raise OSError("status code: 403")
        return bucket.objects

    def list(self, folder, chunk_size=None):
        start = f"{folder}/" if folder else ""
        found = ((path, content) for path, content in sorted(self._objects.items()) if path.startswith(start))
        return [[{"path": path, "size": len(content)} for path, content in found]]

    def list_with_delimiter(self, folder):
        start, (entries,) = len(folder) + 1 if folder else 0, self.list(folder)
        deeper = {path[: path.index("/", start)] for entry in entries if "/" in (path := entry["path"])[start:]}
        direct = [entry for entry in entries if "/" not in entry["path"][start:]]
        return {"common_prefixes": sorted(deeper), "objects": direct}

    def get(self, path):
        if (content := self._objects.get(path)) is None:
            raise FileNotFoundError(path)
        return SimpleNamespace(meta={"size": len(content)}, bytes=lambda: content, stream=lambda **_: [content])

    def get_range(self, path, start, end):
        return self.get(path).bytes()[start:end]

    def put(self, path, content, **_):
        objects = self._objects
        with self._simulation.writing(self._namespace, "bucket", path):
            objects[path] = content
