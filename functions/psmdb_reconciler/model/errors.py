"""Errors, by what the caller should do about them. The text of each is fit to show."""

from ..psmdb.kinds import Kind

MAX_BYTES = 16 << 20


class Failure(Exception):
    pass


class Retry(Failure):
    """It may work later."""


class Reread(Retry):
    """Someone else wrote first. Read and decide again."""


class GiveUp(Failure):
    """Trying again will not help; a person must act."""


class Forbidden(GiveUp):
    """A right is missing, or an admission policy said no."""

    kind: Kind | None = None
    """What could not be read."""


class TooLarge(GiveUp):
    """The object, or its annotations, would be larger than the API server allows."""


class ConfigError(GiveUp):
    """A setting cannot be used."""


class Unreachable(Exception):
    """A system outside Kubernetes gave no usable answer. The text is the same from one try to the next."""
