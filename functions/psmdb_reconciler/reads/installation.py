"""The gate and the operator's Deployment, read from the API server."""

import time
from contextlib import suppress

from ..clients.kube import Kube
from ..gate.policy import NAME, Gate, denies, protects_keys
from ..model.errors import GiveUp, Retry
from ..model.installation import OPERATOR_NAMES, GateState, Operator, operator_among, parse_operator
from ..psmdb.kinds import DEPLOYMENT, POLICY, POLICY_BINDING
from ..psmdb.objects import items, name_of, text
from .live import Memo


class LiveInstallation:
    """Read once and shared by many passes, since it changes rarely and lies outside their namespace."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._memo = Memo()
        self._born = time.monotonic()

    def newer_than(self, seconds: float) -> "LiveInstallation":
        failed = any(isinstance(result, Retry) for result in [*self._memo.results.values()])
        return self if time.monotonic() - self._born < seconds and not failed else LiveInstallation(self._kube)

    def gate(self) -> GateState:
        return self._memo.once(POLICY, self._read_gate)

    def _read_gate(self) -> GateState:
        policy = self._kube.get(POLICY, None, NAME)
        if policy is None:
            served = items(self._kube.request("GET", f"/apis/{POLICY.api_version}"), "resources")
            return GateState(None, supported=any(resource["name"] == POLICY.plural for resource in served))
        if not denies(self._kube.get(POLICY_BINDING, None, NAME)):
            return GateState(None)
        try:
            return GateState(Gate.from_policy(policy), protects_keys=protects_keys(policy))
        except ValueError:
            raise GiveUp(f"the settings annotation of {POLICY.name} {NAME} is garbled") from None

    def operator(self, namespace: str) -> Operator | None:
        """None where it cannot be seen; crVersion then stands in for its version."""
        for scope in (None, namespace):
            with suppress(GiveUp):
                return operator_among(self._operators(scope), namespace)
        return None

    def _operators(self, scope: str | None) -> list[Operator]:
        def read() -> list[Operator]:
            operators = []
            for entry in self._kube.each(DEPLOYMENT, scope, metadata_only=True):
                names = f"{name_of(entry)} {text(entry, 'metadata', 'labels', 'app.kubernetes.io/name')}"
                if any(name in names for name in OPERATOR_NAMES):
                    deployment = self._kube.get(DEPLOYMENT, text(entry, "metadata", "namespace"), name_of(entry))
                    operators.append(parse_operator(deployment or {}))
            return [operator for operator in operators if operator]

        return self._memo.once((DEPLOYMENT, scope), read)
