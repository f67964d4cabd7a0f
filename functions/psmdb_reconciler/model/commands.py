"""Commands that a finding suggests. Each is the line to print, and its type says what it does."""


class Command(str):
    pass


class OurCommand(Command):
    """A command of ours, on the finding's own cluster."""

    verb: str
    arguments: tuple[str, ...]


class Annotate(Command):
    """It sets one of our annotations on the cluster, or with no value removes it."""

    key: str
    value: str | None


def is_plain_fix(command: str) -> bool:
    return isinstance(command, OurCommand) and command.verb == "fix" and not command.arguments
