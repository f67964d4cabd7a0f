"""JSON: one document, or several after each other."""

import json
import re
from collections.abc import Iterator
from typing import Any

from psmdb_reconciler.model.errors import BadInput

SUFFIXES = (".json",)


def recognises(content: str) -> bool:
    # A YAML flow mapping also begins with a brace, but hardly with a quoted key.
    return re.match(r'\s*\{\s*["}]', content) is not None


def documents(name: str, content: str) -> Iterator[tuple[int, Any]]:
    decoder, position, line = json.JSONDecoder(), 0, 1
    between = re.compile(r"(?:\s|^---)*+", re.MULTILINE)
    while (gap := between.match(content, position)) and gap.end() < len(content):
        line += gap[0].count("\n")
        try:
            document, position = decoder.raw_decode(content, gap.end())
        except json.JSONDecodeError as error:
            raise BadInput(f"{name}:{error.lineno}: not valid JSON ({error.msg})") from None
        except (ValueError, RecursionError):
            raise BadInput(f"{name}:{line}: a number is too long, or the nesting too deep") from None
        yield line, document
        line += content.count("\n", gap.end(), position)
