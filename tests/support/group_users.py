"""A control plane with a user in each of some groups, as EKS gives one to each Lambda function."""

import secrets
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from psmdb_reconciler.sandbox.control_plane import ControlPlane, definitions


class _PlaneWithGroups(ControlPlane):
    def __init__(self, directory, stack, groups):
        self._tokens = {group: secrets.token_hex(16) for group in groups}
        super().__init__(directory, stack, ())

    def _write_tokens(self, users):
        for number, (group, token) in enumerate(self._tokens.items(), 1):
            users += f"{token},user-{number},{number},{group}\n"
        super()._write_tokens(users)

    def group_kubeconfig(self, group):
        return self.write_kubeconfig(group.replace(":", "."), self._tokens[group])


@contextmanager
def control_plane_with_groups(upstream, groups):
    with TemporaryDirectory(prefix="psmdb-sandbox-") as directory, ExitStack() as stack:
        plane = _PlaneWithGroups(Path(directory), stack, groups)
        plane.install_crds(definitions(upstream))
        yield plane
