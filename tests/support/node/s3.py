"""A real S3 server, SeaweedFS, on the node's address."""

import signal
from contextlib import ExitStack, contextmanager, suppress

import boto3
from botocore.exceptions import BotoCoreError, ClientError

from psmdb_reconciler.sandbox.processes import running
from tests.support.buckets import identities, without_aws_keys
from tests.support.node.network import NODE_ADDRESS
from tests.support.programs import program

BUCKET, URL = "backups", f"http://{NODE_ADDRESS}:8333"
KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
STORAGE = {"bucket": BUCKET, "region": "us-east-1", "endpointUrl": URL, "credentialsSecret": "s3"}
BACKUPS = {
    "enabled": True,
    "image": "percona/percona-backup-mongodb",
    "storages": {"s3": {"type": "s3", "s3": STORAGE}},
}


class S3Server(ExitStack):
    """The bucket exists and takes writes."""

    def __init__(self, directory):
        super().__init__()
        self._log, self._data = directory / "s3.log", directory / "s3"
        self._data.mkdir()
        self.accept_only(KEYS)

    def accept_only(self, keys):
        """It reads its keys only when it starts."""
        self.close()
        self.secret_data = {name: value.encode() for name, value in keys.items()}
        # It would leave sockets in the machine's /tmp.
        command = ["unshare", "--mount", "sh", "-c", 'mount --no-mtab --bind "$0" /tmp && exec "$@"', str(self._data)]
        command += [program("weed"), "server", "-dir=/tmp", f"-ip={NODE_ADDRESS}", "-s3"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32"]
        (self._data / "identities.json").write_text(identities(keys))
        command.append("-s3.config=/tmp/identities.json")
        key, secret = keys.values()
        self.client = boto3.client(
            "s3", "us-east-1", endpoint_url=URL, aws_access_key_id=key, aws_secret_access_key=secret
        )
        self._process = self.enter_context(running(command, self._log, without_aws_keys()))
        self._process.wait_until(self._takes_a_write)

    @contextmanager
    def stalled(self):
        """Draws out a backup, as a large one would."""
        self._process.child.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.child.send_signal(signal.SIGCONT)

    def versions(self, prefix=""):
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return {obj["Key"]: (obj["ETag"], obj["LastModified"]) for page in pages for obj in page.get("Contents", ())}

    def paths(self, prefix=""):
        return sorted(self.versions(prefix))

    def read(self, path):
        return self.client.get_object(Bucket=BUCKET, Key=path)["Body"].read()

    def put(self, path, content):
        """None deletes the object."""
        if content is None:
            self.client.delete_object(Bucket=BUCKET, Key=path)
        else:
            self.client.put_object(Bucket=BUCKET, Key=path, Body=content)

    def _takes_a_write(self):
        with suppress(BotoCoreError, ClientError):
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=BUCKET)
            return self.client.put_object(Bucket=BUCKET, Key="probe", Body=b"probe")
        return None
