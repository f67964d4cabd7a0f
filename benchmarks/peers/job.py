"""What both peers do when the users Secret changes: the product's reads, then its state write."""

import json
import os
from pathlib import Path
from typing import Any

NAMESPACE = os.environ["NAMESPACE"]
READS = [path.format(namespace=NAMESPACE) for path in json.loads(os.environ["READS"])]
SECRET = "mdb-users"
CLUSTER_PATH = f"/apis/psmdb.percona.com/v1/namespaces/{NAMESPACE}/perconaservermongodbs/mdb"

_config = json.loads(Path(os.environ["KUBECONFIG"]).read_bytes())
SERVER = _config["clusters"][0]["cluster"]["server"]
CA_FILE = _config["clusters"][0]["cluster"]["certificate-authority"]
HEADERS = {
    "Authorization": f"Bearer {_config['users'][0]['user']['token']}",
    "Content-Type": "application/json-patch+json",
}


def state_patch(answers: list[dict[str, Any]]) -> str:
    lists = (answer["items"] for answer in answers if answer["kind"] == "PerconaServerMongoDBList")
    metadata = next(lists)[0]["metadata"]
    objects = (obj for answer in answers for obj in answer.get("items", [answer]))
    secret = next(obj for obj in objects if obj["metadata"].get("name") == SECRET)
    state = {"v": 1, "status": "Ready" if len(secret["data"]) == 10 else "Waiting", "findings": []}
    annotations = {"psmdb-reconciler/state.secret-wait": json.dumps(state, separators=(",", ":"))}
    return json.dumps(
        [
            {"op": "test", "path": "/metadata/uid", "value": metadata["uid"]},
            {"op": "test", "path": "/metadata/annotations", "value": metadata.get("annotations")},
            {"op": "add", "path": "/metadata/annotations", "value": annotations},
        ],
        separators=(",", ":"),
    )
