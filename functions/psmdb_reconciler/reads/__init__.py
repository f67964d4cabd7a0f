"""Where a live snapshot's objects come from: the API server, or the cache of `run`."""
