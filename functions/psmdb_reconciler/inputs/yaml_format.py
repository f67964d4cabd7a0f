"""YAML, read as Kubernetes reads it."""

import re
from collections.abc import Iterator
from typing import Any, ClassVar

import yaml

from psmdb_reconciler.inputs.bad_input import MAX_BYTES, BadInput

SUFFIXES = (".yaml", ".yml")
_MAX_DEPTH = 100
_NODE_BYTES = 16
_TAG = "tag:yaml.org,2002:"
# What pasting and editors leave behind, and libyaml does not name.
_SLIPS = {
    r"^ *\t": "a tab in the indentation",
    "\xa0": "a no-break space in place of a space",
    "^```": "a Markdown fence",
    r"^\s*//": "a // comment",
}


class _Loader(yaml.CSafeLoader):
    """Plain scalars as Kubernetes reads them: y and 1e3 are no strings, while dates, 12:30 and = are."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]
    yaml_constructors: ClassVar[dict[Any, Any]] = {}


def _construct(loader: Any, node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        loader.flatten_mapping(node)
        if not all(isinstance(key, yaml.ScalarNode) for key, _ in node.value):
            raise yaml.constructor.ConstructorError(problem_mark=node.start_mark)
        return {key.value: loader.construct_object(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [loader.construct_object(item) for item in node.value]
    if node.tag == _TAG + "bool":
        return node.value.lower() in ("y", "yes", "true", "on")
    if node.tag in (_TAG + "int", _TAG + "float"):
        # Only small whole numbers are ever used; of any other it is enough to know that it is no string.
        return int(node.value) if re.fullmatch(r"[0-9]{1,9}", node.value) else float("nan")
    return None if node.tag == _TAG + "null" else node.value


_Loader.add_constructor(None, _construct)
for _name, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "y|Y|yes|Yes|YES|n|N|no|No|NO|true|True|TRUE|false|False|FALSE|on|On|ON|off|Off|OFF",
    "merge": "<<",
    "float": r"[-+]?(0[xX][0-9a-fA-F_]{1,16}|0[oO][0-7_]+|0[bB][01_]+|\.(inf|Inf|INF)"
    r"|(\.[0-9]+|[0-9][0-9_]*(\.[0-9_]*)?)([eE][-+]?[0-9]{1,2})?)|\.(nan|NaN|NAN)",
}.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$"), None)


def recognises(content: str) -> bool:
    return True


def documents(name: str, content: str) -> Iterator[tuple[int, Any]]:
    try:
        _check_limits(name, content)
        loader = _Loader(content)
        while loader.check_node():
            node: Any = loader.get_node()
            _refuse_slash_comment(name, node)
            yield node.start_mark.line + 1, loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        # libyaml's problems are fixed phrases; a constructor's may quote the input.
        from_parser = isinstance(error, yaml.scanner.ScannerError | yaml.parser.ParserError)
        cause = error.problem if from_parser else "an alias, a merge or a {{ template }} is misplaced"
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        nearby = "\n".join(content.split("\n")[max(line - 3, 0) : line])
        cause = next((slip for pattern, slip in _SLIPS.items() if re.search(pattern, nearby, re.MULTILINE)), cause)
        raise BadInput(f"{name}:{line}: not valid YAML ({cause})") from None
    except yaml.reader.ReaderError as error:
        line = content.encode().count(b"\n", 0, error.position) + 1
        raise BadInput(f"{name}:{line}: not valid YAML (it holds a control character)") from None


def _refuse_slash_comment(name: str, document: yaml.Node) -> None:
    """YAML may parse such a comment, as the start of the key or text that follows it."""
    nodes = [key for key, _ in document.value] if isinstance(document, yaml.MappingNode) else [document]
    for node in nodes:
        if isinstance(node, yaml.ScalarNode) and not node.style and node.value.startswith("//"):
            raise BadInput(f"{name}:{node.start_mark.line + 1}: not valid YAML (a // comment)")


def _check_limits(name: str, content: str) -> None:
    """Measures what aliases would expand to, without expanding them."""
    sizes: dict[str | None, int] = {}
    open_nodes: list[tuple[str | None, int]] = []
    total = expanded = 0
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.AliasEvent):
            endless = any(anchor == event.anchor for anchor, _ in open_nodes)
            size = MAX_BYTES + 1 if endless else sizes.get(event.anchor, 0)
            total, expanded = total + size, expanded + size
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = size = _NODE_BYTES + len(event.value)
            total += size
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, total))
            total += _NODE_BYTES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = open_nodes.pop()
            sizes[anchor] = total - start
        if expanded > MAX_BYTES or len(open_nodes) > _MAX_DEPTH:
            limit = "aliases expand past the limit of 16 MiB" if expanded > MAX_BYTES else "nested over 100 deep"
            raise BadInput(f"{name}:{event.start_mark.line + 1 if event.start_mark else 1}: {limit}")
