"""Tells a deployer's path in another Git repository from the same path in this one.

A checkout's own remote proves nothing, since it may be a fork or a mirror. So the deployers are the evidence,
and a repository goes by the last part of its address, which HTTPS, SSH and most mirrors share.
"""

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from ..psmdb.objects import items, mapping, text
from ..psmdb.placeholders import has_placeholder
from .documents import Document
from .files import Files


class _Claim(NamedTuple):
    """A deployer's source, with the directory that its path names here, if there is one."""

    repository: str
    directory: Path | None
    by: Document


def _name_in(address: str) -> str:
    last = re.split(r"[/:]", address.rstrip("/"))[-1]
    return "" if has_placeholder(last) else last.removesuffix(".git").lower()


class GitSources:
    def __init__(self, files: Files) -> None:
        self._files = files

    def address_for_flux(self, kustomization: Document) -> str:
        """It is empty unless the GitRepositories of that name agree."""
        reference = mapping(kustomization.spec, "sourceRef")
        sources = self._files.documents_named(text(reference, "kind"), text(reference, "name"))
        addresses = {_name_in(url): url for one in sources if (url := text(one.spec, "url"))}
        return addresses.popitem()[1] if reference.get("kind") == "GitRepository" and len(addresses) == 1 else ""

    def is_another(self, address: str) -> bool:
        name = _name_in(address)
        return bool(name and self._own_names) and name not in self._own_names

    def is_anothers_directory(self, address: str, directory: Path) -> bool:
        """A repository may have been renamed, so a directory that nothing deploys under its own name is still taken."""
        if not self.is_another(address):
            return False
        own = (claim.directory for claim in self._claims if claim.repository in self._own_names)
        return any(one.is_relative_to(directory) or directory.is_relative_to(one) for one in filter(None, own))

    @cached_property
    def _own_names(self) -> set[str]:
        """Those of the deployers that deploy their own file, and the checkout's if a deployer uses it."""
        names = set()
        for name, directory, by in self._claims:
            deploys_itself = directory is not None and by.directory.is_relative_to(directory)
            if deploys_itself or name == self._files.repository_at(by.directory).top.name.lower():
                names.add(name)
        return names

    @cached_property
    def _claims(self) -> list[_Claim]:
        claims = []
        for document in (document for file in self._files.found.values() for document in file.documents):
            for address, path in self._sources_of(document):
                # Every repository has a top, so that path shows nothing.
                directory = self._files.locate(path, document) if path.strip("./") else None
                claims.append(_Claim(_name_in(address), directory, document))
        return [claim for claim in claims if claim.repository]

    def _sources_of(self, document: Document) -> Iterator[tuple[str, str]]:
        """Each address, with its path."""
        if document.is_a("Kustomization", "kustomize.toolkit.fluxcd.io"):
            yield self.address_for_flux(document), text(document.spec, "path")
        elif document.is_a("Application", "argoproj.io"):
            for source in (mapping(document.spec, "source"), *items(document.spec, "sources")):
                yield text(source, "repoURL"), text(source, "path")
