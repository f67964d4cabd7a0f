"""Real storage servers on loopback: SeaweedFS as S3, and Azurite."""

import base64
import hmac
import json
import os
import uuid
from contextlib import suppress
from email.utils import formatdate

import boto3
import pytest
import urllib3
from botocore.exceptions import BotoCoreError, ClientError
from obstore.store import AzureStore, S3Store

from psmdb_reconciler.sandbox.processes import cache_directory, free_port, listens, running
from tests.support.programs import install_from_npm, path_with_node, program

KEYS = {"AWS_ACCESS_KEY_ID": "writer", "AWS_SECRET_ACCESS_KEY": "the-writers-secret"}
READ_ONLY_KEYS = {"AWS_ACCESS_KEY_ID": "reader", "AWS_SECRET_ACCESS_KEY": "the-readers-secret"}
AZURE_KEYS = {"AZURE_STORAGE_ACCOUNT_NAME": "account", "AZURE_STORAGE_ACCOUNT_KEY": "dGhlLWFjY291bnRzLWtleQ=="}
_AZURITE_VERSION = "3.37.0"
_AZURITE = cache_directory() / f"azurite-{_AZURITE_VERSION}"
_PLAIN = {"client_options": {"allow_http": True}}


def identities(keys):
    """SeaweedFS's own file: these keys may do anything, and READ_ONLY_KEYS only read."""

    def identity(name, pair, actions):
        key, secret = pair.values()
        return {"name": name, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}

    everything = ["Admin", "Read", "Write", "List", "Tagging"]
    return json.dumps(
        {"identities": [identity("all", keys, everything), identity("ro", READ_ONLY_KEYS, ["Read", "List"])]}
    )


def without_aws_keys():
    """SeaweedFS would take them for an administrator's."""
    return {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}


class Place:
    """A prefix of a test's own, as a cluster's spec names it and as the test itself reaches it."""

    def __init__(self, provider, settings, keys, store):
        self.provider, self.settings, self.store = provider, settings | {"credentialsSecret": "s3"}, store
        self.secret_data = {name: value.encode() for name, value in keys.items()}

    @property
    def backup_spec(self):
        storages = {"main": {"type": self.provider, self.provider: self.settings}}
        return {"enabled": True, "image": "percona/percona-backup-mongodb:2.12.0", "storages": storages}

    @property
    def url(self):
        scheme = "azure" if self.provider == "azure" else "s3"
        return f"{scheme}://{self.settings.get('bucket') or self.settings['container']}/{self.settings['prefix']}"

    def paths(self, folder=None):
        return sorted(entry["path"] for page in self.store.list(folder) for entry in page)

    def read(self, path):
        return bytes(self.store.get(path).bytes())


def seaweedfs(directory):
    """A context manager for the process, whose `url` is the S3 endpoint. It has the bucket "backups"."""
    (directory / "identities.json").write_text(identities(KEYS))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = [program("weed"), "server", f"-dir={directory}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += [f"-s3.config={directory}/identities.json", *(f"-{flag}={port}" for flag, port in ports.items())]
    command += [f"-filer.localSocket={directory}/f.sock", f"-s3.localSocket={directory}/s.sock", "-s3.port.iceberg=0"]
    command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=64", "-master.raftHashicorp"]
    return running(command, directory / "log", without_aws_keys()), f"http://127.0.0.1:{ports['s3.port']}"


def takes_a_write(url):
    key, secret = KEYS.values()
    if not listens(int(url.rpartition(":")[2])):
        return False
    client = boto3.client("s3", "us-east-1", endpoint_url=url, aws_access_key_id=key, aws_secret_access_key=secret)
    with suppress(BotoCoreError, ClientError):
        if not client.list_buckets()["Buckets"]:
            client.create_bucket(Bucket="backups")
        return client.put_object(Bucket="backups", Key="probe", Body=b"probe")
    return False


def s3_place(url):
    prefix, (key, secret) = f"t{uuid.uuid4().hex[:8]}/mdb", KEYS.values()
    config = {"aws_endpoint": url, "aws_endpoint_url_s3": url, "region": "us-east-1"}
    store = S3Store(
        "backups", prefix=prefix, config=config | {"access_key_id": key, "secret_access_key": secret}, **_PLAIN
    )
    return Place("s3", {"bucket": "backups", "prefix": prefix, "region": "us-east-1", "endpointUrl": url}, KEYS, store)


@pytest.fixture(scope="session")
def _seaweedfs(tmp_path_factory):
    server, url = seaweedfs(tmp_path_factory.mktemp("s3"))
    with server as process:
        process.wait_until(lambda: takes_a_write(url))
        yield url


@pytest.fixture
def s3(_seaweedfs):
    return s3_place(_seaweedfs)


@pytest.fixture(scope="session")
def _azurite(tmp_path_factory):
    install_from_npm(f"azurite@{_AZURITE_VERSION}", _AZURITE)
    directory, port = tmp_path_factory.mktemp("azurite"), free_port()
    env = os.environ | {"PATH": path_with_node(), "AZURITE_ACCOUNTS": ":".join(AZURE_KEYS.values())}
    command = [str(_AZURITE / "node_modules/.bin/azurite-blob"), "--blobHost=127.0.0.1", f"--blobPort={port}"]
    command += ["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent"]
    with running(command, directory / "log", env) as process:
        process.wait_until(lambda: listens(port))
        url = f"http://127.0.0.1:{port}/{AZURE_KEYS['AZURE_STORAGE_ACCOUNT_NAME']}"
        _make_container(url)
        yield url


def _make_container(url):
    """The storage library makes no containers, so this one request is signed here."""
    account, key = AZURE_KEYS.values()
    headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
    lines = ["PUT", *[""] * 11, *(f"{name}:{value}" for name, value in headers.items())]
    signed = "\n".join((*lines, f"/{account}/{account}/backups", "restype:container"))
    signature = base64.b64encode(hmac.digest(base64.b64decode(key), signed.encode(), "sha256")).decode()
    headers["Authorization"] = f"SharedKey {account}:{signature}"
    assert urllib3.request("PUT", f"{url}/backups?restype=container", headers=headers).status == 201


@pytest.fixture
def azure(_azurite):
    prefix, (account, key) = f"t{uuid.uuid4().hex[:8]}", AZURE_KEYS.values()
    store = AzureStore("backups", prefix=prefix, account_name=account, account_key=key, endpoint=_azurite, **_PLAIN)
    return Place("azure", {"container": "backups", "prefix": prefix, "endpointUrl": _azurite}, AZURE_KEYS, store)
