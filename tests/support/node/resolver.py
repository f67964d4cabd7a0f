"""The cluster's DNS. It forwards nothing."""

import socketserver
from contextlib import contextmanager

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from psmdb_reconciler.psmdb.kinds import Kind
from tests.support.node.container import in_thread
from tests.support.node.network import NODE_ADDRESS

SERVICE = Kind("Service", "services")
_ZONE = ["svc", "cluster", "local"]


def _addresses(node, name):
    """Nothing routes a Service's own address, so every Service resolves to its pods, as a headless one does."""
    labels = name.split(".")
    if labels[-3:] != _ZONE or len(labels) not in (5, 6):
        return []
    *hostname, service_name, namespace = labels[:-3]
    if not (pods := node.pods(namespace)) or not (service := node.kube.get(SERVICE, namespace, service_name)):
        return []
    return [
        pod.network.address
        for pod in pods
        if service["spec"].get("selector", {}).items() <= pod.labels.items()
        and (pod.ready or service["spec"].get("publishNotReadyAddresses"))
        and (not hostname or pod.full_name == name)
    ]


@contextmanager
def serving_names(node):
    class Answer(socketserver.BaseRequestHandler):
        def handle(self):
            wire, connection = self.request
            response = dns.message.make_response(dns.message.from_wire(wire), recursion_available=True)
            (question,) = response.question
            if not (addresses := _addresses(node, question.name.to_text(omit_final_dot=True).lower())):
                response.set_rcode(dns.rcode.NXDOMAIN)
            elif question.rdtype == dns.rdatatype.A:
                response.answer.append(dns.rrset.from_text(question.name, 1, "IN", "A", *addresses))
            connection.sendto(response.to_wire(), self.client_address)

    with socketserver.ThreadingUDPServer((NODE_ADDRESS, 53), Answer) as server:
        in_thread(server.serve_forever)
        try:
            yield
        finally:
            server.shutdown()
