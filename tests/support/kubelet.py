"""Pods that the real API server can port-forward to, on the sandbox's stand-in for a node."""

from contextlib import contextmanager

from psmdb_reconciler.sandbox.node import node_stand_in


@contextmanager
def kubelet_stand_in(world, local_ports):
    """Each pod leads to its loopback port. Yields the (pod, port) pairs that were asked for."""
    with node_stand_in(world.plane, world.name) as node:
        for pod, port in local_ports.items():
            node.add_pod(world.name, pod, port)
        yield node.forwarded
