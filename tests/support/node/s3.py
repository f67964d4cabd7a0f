"""A real S3 server, SeaweedFS, on the node's address."""

import json
import shutil
from contextlib import contextmanager, suppress

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from psmdb_reconciler.sandbox.processes import running
from psmdb_reconciler.sandbox.programs import program
from tests.support.node.network import NODE_ADDRESS

BUCKET, URL = "backups", f"http://{NODE_ADDRESS}:8333"
KEYS = {"AWS_ACCESS_KEY_ID": b"dummy", "AWS_SECRET_ACCESS_KEY": b"dummy-secret"}


@contextmanager
def s3_server(directory):
    """Yields a client. The bucket exists and takes writes."""
    key, secret = (value.decode() for value in KEYS.values())
    identity = {"name": "backup", "credentials": [{"accessKey": key, "secretKey": secret}], "actions": ["Admin"]}
    (home := directory / "s3").mkdir()
    (home / "keys.json").write_text(json.dumps({"identities": [identity]}))
    command = [program("weed"), "server", f"-dir={home}", f"-ip={NODE_ADDRESS}", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=32", "-s3", f"-s3.config={home}/keys.json"]
    client = boto3.client("s3", "us-east-1", endpoint_url=URL, aws_access_key_id=key, aws_secret_access_key=secret)

    def takes_a_write():
        with suppress(BotoCoreError, ClientError):
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="probe", Body=b"probe")
        return None

    with running(command, directory / "s3.log") as process:
        process.wait_until(takes_a_write)
        yield client
    shutil.rmtree(home)
