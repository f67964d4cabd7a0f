import time


def eventually(look, patience=90):
    """The first true result. The patience only bounds a failure; no test measures time."""
    deadline = time.monotonic() + patience
    while not (result := look()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return result


def next_second():
    """Kubernetes has its times in whole seconds. This may return at once, so it is no way to wait for anything else."""
    time.sleep(1.02 - time.time() % 1)
