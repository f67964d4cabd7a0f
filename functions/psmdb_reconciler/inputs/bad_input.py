"""The error for input that cannot be read, and the limit on its size."""

MAX_BYTES = 16 << 20


class BadInput(Exception):
    """It gives the file and the line, and never the line's text."""
