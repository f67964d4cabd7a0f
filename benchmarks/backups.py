"""What it costs to read a whole backup, and to decide about a cluster that has thousands."""

import random
import statistics
import time
from collections.abc import Iterator
from datetime import timedelta

from benchmarks.rig import Rig, Row, compared
from benchmarks.timing import timed
from psmdb_reconciler.psmdb.objects import timestamp
from tests.support import archives
from tests.support.buckets import KEYS, Place, s3_place, seaweedfs, takes_a_write
from tests.support.samples import users
from tests.support.world import World

_MEGABYTES = (200, 2000)
_COLLECTIONS, _RUNS = 20, 3
_DOWNLOAD_AND_UNPACK = """
import boto3, gzip, json, sys
url, key, secret, prefix = sys.argv[1:]
client = boto3.client("s3", "us-east-1", endpoint_url=url, aws_access_key_id=key, aws_secret_access_key=secret)
for entry in client.list_objects_v2(Bucket="backups", Prefix=prefix)["Contents"]:
    stream = client.get_object(Bucket="backups", Key=entry["Key"])["Body"]
    stream = gzip.open(stream) if entry["Key"].endswith(".gz") else stream
    while stream.read(1 << 20):
        pass
"""


def _cluster(rig: Rig, name: str, place: Place) -> World:
    world = rig.namespace(name)
    world.put_secret("s3", place.secret_data)
    world.patch_spec({"crVersion": "1.22.0", "backup": place.backup_spec})
    world.set_state("ready")
    return world


def _documents(megabytes: int) -> list[dict[str, object]]:
    """Of a kilobyte each. They pack to about a third, as business data does."""
    generator = random.Random(1)
    words = [generator.randbytes(4).hex() for _ in range(2000)]
    return [{"_id": number, "text": " ".join(generator.choices(words, k=108))} for number in range(megabytes * 1000)]


def _read_all(rig: Rig, url: str, megabytes: int) -> Iterator[Row]:
    world = _cluster(rig, f"read-{megabytes}", place := s3_place(url))
    documents = _documents(megabytes // _COLLECTIONS)
    collections = {f"shop.orders{number}": documents for number in range(_COLLECTIONS)}
    accounts = archives.user_documents(archives.passwords_of(users()))
    stored = archives.write_logical(place, archives.minutes_ago(-1), accounts, collections=collections)
    archives.add_backup(world, place, "nightly", stored)
    doctor = "-m", "psmdb_reconciler", "doctor", "mdb", "-n", world.name, "--kubeconfig", str(rig.plane.kubeconfig)
    peer = "-c", _DOWNLOAD_AND_UNPACK, url, *KEYS.values(), f"{place.settings['prefix']}/{stored}/"
    ours, theirs = [], []
    for _ in range(_RUNS):
        ours.append(timed(*doctor, "--no-login", "--backup", "nightly", "--read-all"))
        theirs.append(timed(*peer))
    speeds = [megabytes / statistics.median(run.seconds for run in runs) for runs in (ours, theirs)]
    title = f"`doctor --backup --read-all`, {megabytes:,} MB of documents"
    yield compared(title, speeds[0], "download and unpack", speeds[1], "MB/s")
    yield Row("Peak memory of that", f"{max(run.megabytes for run in ours):.0f} MB")


def _seconds_to_decide(rig: Rig, url: str, count: int) -> float:
    world = _cluster(rig, f"many-{count}", place := s3_place(url))
    first = archives.minutes_ago(-1)
    for number in range(count):
        archives.add_backup(world, place, f"backup-{number}", timestamp(first + timedelta(seconds=number * 5)))
    later, times = timedelta(seconds=count * 5, minutes=2), []
    for _ in range(1 + _RUNS):
        began = time.monotonic()
        world.reconciler("restore-guard", later=later).reconcile(world.name, "mdb")
        times.append(time.monotonic() - began)
    return statistics.median(times[1:])


def measure(rig: Rig) -> Iterator[Row]:
    (directory := rig.plane.directory / "s3").mkdir()
    server, url = seaweedfs(directory)
    rig.stack.enter_context(server).wait_until(lambda: takes_a_write(url))
    for megabytes in _MEGABYTES:
        yield from _read_all(rig, url, megabytes)
    few, many = (_seconds_to_decide(rig, url, count) for count in (500, 5000))
    yield compared("A pass of `restore-guard` with no cache, 5,000 backups", many * 1000, "500", few * 1000)
