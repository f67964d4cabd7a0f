"""Why something was not rendered."""

import shlex


class Failed(Exception):
    """`stderr` may hold a value, so it is searched and never shown whole."""

    def __init__(self, cause: str, stderr: str = "") -> None:
        super().__init__(cause)
        self.stderr = stderr


class NotRendered(Exception):
    """The message never quotes a program's output, which may hold a value."""

    only_lists = False
    """Whether what failed only lists files, so that nothing is lost by judging each of them as it is."""

    def __init__(self, cause: str, *command: str, advice: str = "") -> None:
        super().__init__(cause)
        self.command = f"{shlex.join(command)} | psmdb-reconciler doctor -f -" if command else ""
        self.advice = advice


class NotInstalled(NotRendered):
    def __init__(self, program: str) -> None:
        super().__init__(f"{program} is not installed", advice=f"Install {program}, and run this again.")


def for_another_tool(cause: str) -> NotRendered:
    advice = "Pipe what your tool makes of it into doctor -f -, and leave the file out with --exclude."
    return NotRendered(cause, advice=advice)
