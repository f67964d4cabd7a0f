"""The Secrets Store CSI driver, known by its label alone."""

from psmdb_reconciler.suppliers.supplier import Controller

CONTROLLER = Controller(
    "the Secrets Store CSI driver", lambda secret: "secrets-store.csi.k8s.io/managed" in secret.labels
)
