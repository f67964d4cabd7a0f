"""The code blocks under each heading of a guide, for tests that run its commands and compare its output."""

import re
from dataclasses import dataclass

import yaml

from tests.support.paths import ROOT

_TIME = r"\d{4}-\d\d-\d\dT[\d:]{8}Z"
# What differs from one run to the next.
_INCIDENTAL = re.compile(rf"{_TIME}|(?<=-recovery-)\w+|(?<=in context )\w+|(?<=proven ).*")


def in_namespace(text, world):
    return re.sub(r"\bdb\b(?!:)", world.name, text)


@dataclass(frozen=True)
class Section:
    text: str

    def blocks(self, language):
        found = re.findall(rf"^( *)```{language}\n(.*?)^\1```", self.text, re.DOTALL | re.MULTILINE)
        return [re.sub(f"^{margin}", "", block, flags=re.MULTILINE) for margin, block in found]

    @property
    def manifest(self):
        (block,) = self.blocks("yaml")
        return yaml.safe_load(block)

    def run(self, world, number=0, *, before="", exit_code=0, **options):
        """Runs the shell commands in `before`, then one `sh` block. Returns its output, in the guide's namespace."""
        result = world.shell(f"exec 2>&1\n{before}\n{in_namespace(self.blocks('sh')[number], world)}", **options)
        assert result.returncode == exit_code, result.stdout
        return result.stdout.replace(world.name, "db")

    def assert_shows(self, printed, number=0):
        """A `text` block may leave parts out with `...`, and may wrap its lines elsewhere."""
        rest = " ".join(printed.split())
        for part in self.blocks("text")[number].split("..."):
            shown = " ".join(part.split())
            assert shown in rest, printed
            rest = rest[rest.index(shown) + len(shown) :]

    @property
    def commands(self):
        return "".join(self.blocks("sh"))

    def lines_missing_from(self, printed):
        """The lines of output that the section shows, and that were not printed."""
        shown = _INCIDENTAL.sub("", "".join(self.blocks("text"))).splitlines()
        assert shown
        really_printed = _INCIDENTAL.sub("", printed).splitlines()
        return [line for line in shown if line != "..." and line not in really_printed]


def _all_sections_of(guide):
    parts = (ROOT / "docs" / "guides" / guide).read_text().split("\n## ")
    return {part.partition("\n")[0]: Section(part) for part in parts}


def section_of(guide, heading):
    return _all_sections_of(guide)[heading]


def sections_of(guide):
    """Only those that have commands or manifests."""
    return {heading: one for heading, one in _all_sections_of(guide).items() if re.search("```(sh|yaml)", one.text)}


def follow(world, commands, directory):
    """Runs them in the world's namespace, and answers yes to a plan. Returns all that they printed."""
    script = re.sub(r"\bdb\b", world.name, commands)
    result = world.shell(f"exec 2>&1\n{script}", cwd=directory, input="y\n")
    assert result.returncode == 0, result.stdout
    return result.stdout.replace(world.name, "db")
