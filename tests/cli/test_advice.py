"""A printed command works: it reaches the same Kubernetes cluster, can act now, and what it sets outlasts Flux."""

import json
import shlex

import pytest

from psmdb_reconciler.psmdb.kinds import NAMESPACE
from psmdb_reconciler.psmdb.objects import PREFIX, items, mapping
from tests.support.samples import KEY, KEY_SECRET, PMM2, helm_users

BY_FLUX = {"kustomize.toolkit.fluxcd.io/name": "databases"}


def command_of(finding):
    return finding["fix"].splitlines()[-1]


def managers_of(world, ref, part, name):
    shown = world.shell(f"kubectl get {ref} -n {world.name} --show-managed-fields -o json", check=True)
    entries = items(json.loads(shown.stdout), "metadata", "managedFields")
    return [entry["manager"] for entry in entries if f"f:{name}" in mapping(entry, "fieldsV1", "f:metadata", part)]


def test_a_label_for_a_namespace_of_fluxs_has_the_manager_that_flux_keeps(new_world, operator):
    world = new_world()
    world.kube.patch(NAMESPACE, None, world.name, {"metadata": {"labels": BY_FLUX}})
    world.put_secret(KEY_SECRET, KEY)
    operator.reconcile(world.create_cluster())
    world.add_volume_claim()
    world.shell(command_of(world.doctor()["EncryptionKeyUnprotected"]), check=True)
    managers = managers_of(world, f"namespace/{world.name}", "f:labels", PREFIX + "protect-keys")
    assert managers == ["flux-client-side-apply"]


def test_so_has_an_annotation_for_a_cluster_of_fluxs(gated):
    gated.create_cluster(labels=BY_FLUX)
    gated.shell(command_of(gated.doctor()["SecretMissing"]), check=True)
    assert managers_of(gated, "psmdb/mdb", "f:annotations", PREFIX + "generate") == ["flux-client-side-apply"]


def test_and_after_kubectl_replace_has_taken_fluxs_label_off(gated):
    manifest = {
        key: value for key, value in gated.create_cluster().obj.items() if key in ("apiVersion", "kind", "spec")
    }
    plain = json.dumps(manifest | {"metadata": {"name": "mdb"}})
    labelled = json.dumps(manifest | {"metadata": {"name": "mdb", "labels": BY_FLUX}})
    as_flux = "apply --server-side --field-manager=kustomize-controller"
    gated.shell(f"echo {shlex.quote(labelled)} | kubectl {as_flux} -n {gated.name} -f -", check=True)
    gated.shell(f"echo {shlex.quote(plain)} | kubectl replace -n {gated.name} -f -", check=True)

    assert "labels" not in gated.cluster().obj["metadata"]
    assert "--field-manager=flux-client-side-apply" in command_of(gated.doctor()["SecretMissing"])


def test_a_printed_command_works_with_no_kubeconfig_but_the_one_that_was_given(world, operator):
    world.put_secret("mdb-secrets", helm_users())
    operator.reconcile(world.create_cluster(PMM2))
    command = command_of(world.doctor("--host", "rs0=127.0.0.1:1")["PmmCredentialInOtherSecret"])
    assert "--host=rs0=127.0.0.1:1" in shlex.split(command)
    plan = world.shell(f"KUBECONFIG=/dev/null {command} --dry-run", check=True).stdout
    context = world.shell("kubectl config current-context").stdout.strip()
    assert plan.startswith(f"Plan for {world.name}/mdb in context {context}\n")


def test_while_a_guard_holds_a_repair_back_the_advice_names_that_and_not_fix(world, operator):
    world.put_secret("mdb-secrets", helm_users())
    operator.reconcile(world.create_cluster(PMM2))
    world.put_secret(world.cluster().users_secret, {"MONGODB_BACKUP_PASSWORD": b"yet-to-be-set-in-mongodb"})

    advice = world.doctor()["PmmCredentialInOtherSecret"]["fix"]

    assert advice.startswith("fix cannot repair this yet.")
    assert "psmdb-reconciler fix" not in advice
    assert "fix cannot repair this yet." in world.cli("fix", "mdb", "--dry-run").stdout


def test_in_mode_disabled_the_printed_commands_lead_to_the_repair(world, operator):
    world.put_secret("mdb-secrets", helm_users())
    operator.reconcile(world.create_cluster(PMM2, {"mode": "disabled"}))

    world.shell(command_of(world.doctor()["PmmCredentialInOtherSecret"]), check=True)
    world.shell(command_of(world.doctor()["PmmCredentialInOtherSecret"]) + " --yes")

    assert "PmmCredentialInOtherSecret" not in world.doctor()


def test_no_command_is_printed_that_a_person_must_complete(world, operator):
    operator.reconcile(world.create_cluster(PMM2))

    assert "kubectl" not in world.doctor()["PmmCredentialMissing"]["fix"]


@pytest.mark.parametrize(
    ("asks", "code", "patched"),
    [({"mode": "disabled"}, "PmmCredentialInOtherSecret", True), ({"rotate-ca": "now"}, "SettingIgnored", False)],
    ids=["a change", "a removal"],
)
def test_an_annotation_that_flux_sets_is_changed_in_git(world, operator, asks, code, patched):
    world.put_secret("mdb-secrets", helm_users())
    operator.reconcile(world.create_cluster(PMM2, labels=BY_FLUX))
    ((key, value),) = asks.items()
    annotate = f"kubectl annotate psmdb mdb {PREFIX}{key}={value} -n {world.name}"
    world.shell(f"{annotate} --field-manager=kustomize-controller", check=True)

    finding = world.doctor()[code]

    assert finding["fix"].endswith("in Git.")
    assert (f"{PREFIX}mode: manual" in finding.get("patch", "")) == patched
