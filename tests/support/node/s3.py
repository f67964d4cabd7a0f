"""A real S3 server, SeaweedFS, on the node's address."""

import os
from contextlib import contextmanager, suppress

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from psmdb_reconciler.sandbox.processes import running
from psmdb_reconciler.sandbox.programs import program
from tests.support.node.network import NODE_ADDRESS

BUCKET, URL = "backups", f"http://{NODE_ADDRESS}:8333"
KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
# It would leave sockets in /tmp.
_OWN_TMP = ["unshare", "--mount", "sh", "-c", 'mount --no-mtab -t tmpfs none /tmp && exec "$@"', "sh"]


@contextmanager
def s3_server(logs):
    """Yields a client. The bucket exists and takes writes."""
    key, secret = KEYS.values()
    command = [*_OWN_TMP, program("weed"), "server", "-dir=/tmp", f"-ip={NODE_ADDRESS}", "-s3"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"]
    client = boto3.client("s3", "us-east-1", endpoint_url=URL, aws_access_key_id=key, aws_secret_access_key=secret)

    def takes_a_write():
        with suppress(BotoCoreError, ClientError):
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="probe", Body=b"probe")
        return None

    with running(command, logs / "s3.log", os.environ | KEYS) as process:
        process.wait_until(takes_a_write)
        yield client
