"""The code blocks under each heading of a guide, for tests that run its commands and compare its output."""

import re
from dataclasses import dataclass

from tests.support.paths import ROOT

_TIME = r"\d{4}-\d\d-\d\dT[\d:]{8}Z"
# What differs from one run to the next.
_INCIDENTAL = re.compile(rf"{_TIME}|(?<=-recovery-)\w+|(?<=in context )\w+|(?<=proven ).*")


@dataclass(frozen=True)
class Section:
    text: str

    def blocks(self, language):
        return re.findall(rf"```{language}\n(.*?)```", self.text, re.DOTALL)

    @property
    def commands(self):
        return "".join(self.blocks("sh"))

    def lines_missing_from(self, printed):
        """The lines of output that the section shows, and that were not printed."""
        shown = _INCIDENTAL.sub("", "".join(self.blocks("text"))).splitlines()
        assert shown
        really_printed = _INCIDENTAL.sub("", printed).splitlines()
        return [line for line in shown if line != "..." and line not in really_printed]


def sections_of(guide):
    """Only those that have commands or manifests."""
    parts = (ROOT / "docs" / "guides" / guide).read_text().split("\n## ")
    return {part.partition("\n")[0]: Section(part) for part in parts if re.search("```(sh|yaml)", part)}


def follow(world, commands, directory):
    """Runs them in the world's namespace, and answers yes to a plan. Returns all that they printed."""
    script = re.sub(r"\bdb\b", world.name, commands)
    result = world.shell(f"exec 2>&1\n{script}", cwd=directory, input="y\n")
    assert result.returncode == 0, result.stdout
    return result.stdout.replace(world.name, "db")
