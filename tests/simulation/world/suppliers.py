"""External Secrets and cert-manager, as far as they write a cluster's Secrets."""

from datetime import timedelta

from cryptography.x509 import DNSName, SubjectAlternativeName

from tests.simulation.world.api import Write, annotations_of, controlled_by, dig, encoded, name_of
from tests.simulation.world.certificates import parsed
from tests.simulation.world.clock import HOUR

_CERTIFICATE_DAYS = 90


class ExternalSecrets:
    def __init__(self, world):
        self._world = world
        self._synced = {}
        self.errors = {}
        """What it reports for a namespace in which it cannot deliver."""

    def run(self, site):
        for supplier in site.list("externalsecrets"):
            if error := self.errors.get(site.namespace):
                self._report(site, supplier, "False", "SecretSyncedError", error)
                self._synced.pop(site.namespace, None)
            elif self._synced.get(site.namespace) != self._occasion(site, supplier):
                self._deliver(site, supplier)
                self._synced[site.namespace] = self._occasion(site, supplier)

    def _occasion(self, site, supplier):
        """It reads its store each hour, when it is asked to, and when anyone changes the Secret's data."""
        hour = self._world.clock.seconds // HOUR
        return hour, annotations_of(supplier).get("force-sync"), site.data(name_of(supplier))

    def _deliver(self, site, supplier):
        name, value = (
            name_of(supplier),
            self._world.store.current(dig(supplier, "spec")["dataFrom"][0]["extract"]["key"]),
        )
        labels = {"reconcile.external-secrets.io/managed": "true"}
        metadata = {"name": name, "labels": labels, "ownerReferences": controlled_by(supplier)}
        data = dict.fromkeys(site.data(name) or ()) | encoded({key: text.encode() for key, text in value.items()})
        verb = "create" if site.data(name) is None else "patch"
        body = {"metadata": metadata, "data": data}
        self._world.api.write(Write(verb, "secrets", site.namespace, name, body, "external-secrets"))
        self._report(site, supplier, "True", "SecretSynced", "secret synced", refreshTime=self._world.clock.stamp)

    def _report(self, site, supplier, ready, reason, message, **more):
        status = {"conditions": [{"type": "Ready", "status": ready, "reason": reason, "message": message}], **more}
        name = name_of(supplier)
        self._world.api.patch("externalsecrets", site.namespace, name, {"status": status}, "external-secrets", "status")


class CertManager:
    """Each Issuer is a CA of its own."""

    def __init__(self, world):
        self._world = world
        self._authorities = {}

    def run(self, site):
        for certificate in site.list("certificates"):
            spec = certificate["spec"]
            if site.get("issuers", spec["issuerRef"]["name"]) and self._is_due(site, spec):
                self._issue(site, certificate)

    def _is_due(self, site, spec):
        secret, data = site.get("secrets", spec["secretName"]), site.data(spec["secretName"])
        if not data or annotations_of(secret).get("cert-manager.io/issuer-name") != spec["issuerRef"]["name"]:
            return True
        leaf = parsed(data["tls.crt"])[0]
        names = set(leaf.extensions.get_extension_for_class(SubjectAlternativeName).value.get_values_for_type(DNSName))
        renewal = leaf.not_valid_after_utc - timedelta(days=_CERTIFICATE_DAYS / 3)
        return names != set(_names_in(spec)) or self._world.clock.now >= renewal

    def _issue(self, site, certificate):
        world, spec = self._world, certificate["spec"]
        issuer = site.namespace, spec["issuerRef"]["name"]
        if issuer not in self._authorities:
            self._authorities[issuer] = world.mint.authority(f"CN={issuer[1]}")
        subject = f"CN={spec['commonName']},O={spec['subject']['organizations'][0]}"
        data = world.mint.tls_secret(self._authorities[issuer], subject, _names_in(spec), _CERTIFICATE_DAYS)
        notes = {"certificate-name": name_of(certificate), "issuer-name": issuer[1], "issuer-kind": "Issuer"}
        metadata = {
            "name": spec["secretName"],
            "labels": {"controller.cert-manager.io/fao": "true"},
            "annotations": {f"cert-manager.io/{key}": value for key, value in notes.items()},
        }
        body = {"metadata": metadata, "type": "kubernetes.io/tls", "data": encoded(data)}
        world.api.write(Write("apply", "secrets", site.namespace, spec["secretName"], body, "cert-manager-issuing"))
        ready = {"type": "Ready", "status": "True", "observedGeneration": certificate["metadata"]["generation"]}
        status = {"status": {"conditions": [ready]}}
        world.api.patch("certificates", site.namespace, name_of(certificate), status, "cert-manager", "status")


def _names_in(spec):
    """The model's certificates all have a name, though a client's needs none."""
    return spec.get("dnsNames") or [spec["commonName"]]
