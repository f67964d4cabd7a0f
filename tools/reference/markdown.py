"""The pieces of Markdown that the generated pages share."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parents[2]
_WIDTH = 125
_LIST_ITEM = re.compile(r"(\d+\.|-) ")
# Help texts and the comments of values.yaml are plain text, in which these stand for code.
_CODE_IN_PLAIN_TEXT = re.compile(
    r"""(?<![\w`/-])(
      --?[A-Za-z][-a-z]*(?![\w/])
    | [\w()]+://[^\s,]*[^\s,.]
    | [A-Z]+(?:_[A-Z]+)+
    | [*?](?=\ )
    )""",
    re.VERBOSE,
)


def texts_beside(module_file: str) -> Any:
    """The hand-written words of a page, which are in the YAML file of its module's name."""
    return yaml.safe_load(Path(module_file).with_suffix(".yaml").read_text(encoding="utf-8"))


def with_code_marked(plain: str) -> str:
    return _CODE_IN_PLAIN_TEXT.sub(r"`\1`", plain)


def code(text: str) -> str:
    return f"`{text}`" if text else ""


def wrapped(markdown: str) -> str:
    """Wraps each line of prose, and leaves code blocks, tables and headings as they are."""
    lines, in_code = [], False
    for line in markdown.splitlines():
        in_code ^= line.lstrip().startswith("```")
        if in_code or len(line) <= _WIDTH or line.startswith(("|", "#")):
            lines.append(line)
        else:
            indent = " " * (item.end() if (item := _LIST_ITEM.match(line)) else 0)
            lines += textwrap.wrap(
                line, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
            )
    return "\n".join(lines)


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"

    return "\n".join((line(heads), "|" + "---|" * len(heads), *map(line, rows)))


def document(title: str, source: str, blocks: Iterable[str]) -> str:
    notice = f"*This page is generated from {source}. Do not edit it: change its source, and run `make docs`.*"
    return wrapped("\n\n".join(filter(None, (f"# {title}", notice, *blocks)))) + "\n"
