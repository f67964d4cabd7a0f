"""An application under load, with nothing but its Secret. It prints one line for each request that ends.

python application.py variable|reread|once
"""

import itertools
import os
import signal
import sys
import threading
import time
from pathlib import Path

from pymongo import MongoClient, monitoring
from pymongo.errors import OperationFailure, PyMongoError

URI_FILE = Path("/bindings/mdb-app-orders/uri")
_TLS_FAULTS = ("CERTIFICATE_VERIFY_FAILED", "ALERT")


def say(line):
    print(f"{line}\n", end="", flush=True)


class Heartbeats(monitoring.ServerHeartbeatListener):
    """A driver hides a server that it cannot verify for as long as another will do."""

    def started(self, event):
        pass

    def succeeded(self, event):
        pass

    def failed(self, event):
        if any(fault in str(event.reply) for fault in _TLS_FAULTS):
            say(f"certificate {event.reply}")


def connect(uri):
    # With so short an idle time, nearly every request logs in anew.
    return MongoClient(uri, maxIdleTimeMS=200, w="majority", timeoutMS=180000, event_listeners=[Heartbeats()])


def request(client, name):
    try:
        client.get_default_database().ledger.insert_one({"_id": name})
        say(f"ok {name}")
    except PyMongoError as error:
        is_login = isinstance(error, OperationFailure) and error.code in (11, 13, 18)
        is_certificate = any(fault in str(error) for fault in _TLS_FAULTS)
        say(f"{'login' if is_login else 'certificate' if is_certificate else 'other'} {error!r:.300}")


def main(way):
    ending = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: ending.set())
    uri = os.environ["MONGODB_URI"] if way == "variable" else URI_FILE.read_text()
    client = connect(uri)
    for number in itertools.count():
        if ending.is_set():
            break
        if way == "reread" and (present := URI_FILE.read_text()) != uri:
            client.close()
            uri, client = present, connect(present)
        request(client, f"{os.environ['HOSTNAME']}-{number}")
        time.sleep(0.5)
    client.close()


main(sys.argv[1])
