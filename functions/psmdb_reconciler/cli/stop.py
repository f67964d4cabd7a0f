"""The error with which a command ends when it cannot do its job."""

import click


def printable(line: str) -> str:
    """Names and other controllers' messages must not drive the terminal, nor begin a line."""
    return "".join(character if character.isprintable() else "?" for character in line)


class Stop(click.ClickException):
    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))
