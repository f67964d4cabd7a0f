"""Finds manifest files as kubectl does, and yields their objects."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from psmdb_reconciler.inputs import json_format, yaml_format
from psmdb_reconciler.inputs.bad_input import MAX_BYTES, BadInput
from psmdb_reconciler.psmdb.objects import Obj

# The first that recognises a file's content reads it.
_FORMATS = (json_format, yaml_format)
_SUFFIXES = {suffix for each in _FORMATS for suffix in each.SUFFIXES}


def load(paths: Sequence[str], *, recursive: bool) -> Iterator[tuple[str, Obj]]:
    """Each object, with the file and line where its document begins."""
    for name, content in _files(paths, recursive):
        reader = next(each for each in _FORMATS if each.recognises(content))
        for line, document in reader.documents(name, content):
            yield from _flatten(f"{name}:{line}", document)


def _files(paths: Sequence[str], recursive: bool) -> Iterator[tuple[str, str]]:
    for path in paths:
        if path != "-" and Path(path).is_dir():
            found = Path(path).glob("**/*" if recursive else "*")
            names = sorted(str(file) for file in found if file.suffix in _SUFFIXES and file.is_file())
        else:
            names = [path]
        for name in names:
            label = "stdin" if name == "-" else name
            try:
                with click.open_file(name, "rb") as file:
                    raw = file.read(MAX_BYTES + 1)
                if len(raw) > MAX_BYTES:
                    raise BadInput(f"{label}: larger than the limit of 16 MiB")
                yield label, raw.decode(json.detect_encoding(raw))
            except OSError as error:
                raise BadInput(f"{label}: {error.strerror}") from None
            except UnicodeDecodeError as error:
                line = raw.count(b"\n", 0, error.start) + 1
                raise BadInput(f"{label}:{line}: not UTF-8; save the file with that encoding") from None


def _flatten(place: str, document: Any) -> Iterator[tuple[str, Obj]]:
    if document is None:
        return
    if not isinstance(document, dict):
        raise BadInput(f"{place}: the document is not a Kubernetes object")
    kind = str(document.get("kind"))
    if not (kind.endswith("List") and isinstance(document.get("items"), list)):
        yield place, document
        return
    # The API server's typed lists leave kind and apiVersion out of their items.
    implied = {} if kind == "List" else {"kind": kind.removesuffix("List"), "apiVersion": document.get("apiVersion")}
    for item in document["items"]:
        yield from _flatten(place, implied | item if isinstance(item, dict) else item)
