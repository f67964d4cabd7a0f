import time
from contextlib import suppress


def eventually(look, patience=90):
    """The first true result. The patience only bounds a failure; no test measures time."""
    deadline = time.monotonic() + patience
    while not (result := look()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return result


def once_settled(check, patience=90):
    """Repeats a check until all of its assertions hold in one go. For effects that arrive in no fixed order."""
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        with suppress(Exception):
            return check()
        time.sleep(0.2)
    return check()


def next_second():
    """Kubernetes has its times in whole seconds. This may return at once, so it is no way to wait for anything else."""
    time.sleep(1.02 - time.time() % 1)
