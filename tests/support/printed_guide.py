"""A section of a page in docs/guides, whose commands are run and whose output is compared as they are printed."""

import re
import textwrap

import yaml

from tests.support.paths import ROOT


def in_namespace(text, world):
    return re.sub(r"\bdb\b(?!:)", world.name, text)


class GuideSection:
    def __init__(self, page, heading):
        sections = (ROOT / "docs" / "guides" / page).read_text().split("\n## ")
        (self._text,) = (section for section in sections if section.startswith(f"{heading}\n"))

    def blocks(self, language):
        found = re.findall(rf"^( *)```{language}\n(.*?)^\1```", self._text, re.DOTALL | re.MULTILINE)
        return [textwrap.dedent(block) for _, block in found]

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
