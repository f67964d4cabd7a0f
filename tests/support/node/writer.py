"""An application that keeps writing, and reconnects whenever its TLS Secret changes."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

from pymongo.errors import PyMongoError


@contextmanager
def writing(db, logins):
    """Yields its record: the ids that a majority acknowledged, the errors, and each Secret that it wrote with."""
    record = SimpleNamespace(acknowledged=[], errors=[], secrets=[])
    numbers, done = itertools.count(), threading.Event()

    def write():
        while not done.is_set():
            ssl = db.data("mdb-ssl")
            with db.client(logins, ssl=ssl) as client:
                while db.data("mdb-ssl") == ssl and not done.wait(0.2):
                    try:
                        record.acknowledged.append(client.shop.ledger.insert_one({"_id": next(numbers)}).inserted_id)
                    except PyMongoError as error:
                        record.errors.append(error)
                    else:
                        record.secrets += [] if ssl in record.secrets else [ssl]

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            yield record
        finally:
            done.set()
        writer.result()
