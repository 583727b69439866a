"""A data folder's files, found however a table spells their paths."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from mammofed.client.intake import index, sheets
from mammofed.client.intake.cache import Cache
from mammofed.client.intake.limits import MAX_FILES
from mammofed.client.intake.records import Header
from mammofed.client.intake.tables import IMAGE_SUFFIXES, Cells, find_table
from mammofed.common.errors import UserError

# What exports and downloads hold beside their images.
_DOCUMENTS = (
    *sheets.SUFFIXES,
    *(".txt", ".md", ".pdf", ".toml", ".json", ".xml", ".html", ".htm", ".log", ".ini", ".db"),
    *(".roi", ".tcia", ".exe", ".dll", ".inf", ".py", ".ipynb"),
)
_NOTES = ("readme", "license", "licence", "dicomdir", "version", "lockfile")


class Folder:
    def __init__(self, root: Path, cache: Cache) -> None:
        self.root, self._cache = root, cache

    @cached_property
    def paths(self) -> list[str]:
        """Every file that may be an image, relative to the root and in order."""
        found: list[str] = []
        seen = {os.path.realpath(self._cache.folder)}
        for parent, folders, files in os.walk(self.root, onerror=_stop, followlinks=True):
            if (real := os.path.realpath(parent)) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not _hidden(name))
            prefix = f"{Path(parent).relative_to(self.root).as_posix()}/".removeprefix("./")
            found += [prefix + name for name in files if _may_be_image(name.lower())]
            if len(found) > MAX_FILES:
                raise UserError(f"{self.root} holds over {MAX_FILES:,} files: name a smaller one.")
        return sorted(found)

    def header(self, path: str) -> Header | None:
        source = self._sources[path]
        return None if isinstance(source, str) else source.header

    def find(self, path: str) -> str:
        """The file that a table means by `path`, or `path` itself where there is not just one."""
        if os.path.isfile(os.path.join(self.root, path)):  # noqa: PTH113, PTH118
            return path
        parts = [part for part in _folded(path).split("/") if part not in ("", ".")]
        matches = self._endings.get("/".join(parts), [])
        # A path from the machine that the table was made on has this folder's files at its end.
        if not matches and parts and (path[0] == "/" or ":" in parts[0] or self._is_root(parts[0])):
            ends = ("/".join(parts[start:]) for start in range(1, min(len(parts), 64)))
            whole = (
                [p for p in self._endings.get(end, [])[:9] if _folded(p) == end] for end in ends
            )
            matches = next(filter(None, whole), [])
        return matches[0] if len(matches) == 1 else path

    def table(self, file: Path, heading: str) -> Iterable[tuple[int, Cells]]:
        """The rows of a companion table, if it is there."""
        return (file.is_file() and find_table(file, lambda found: heading in found, None)) or []

    def _is_root(self, name: str) -> bool:
        return name == _folded(self.root.resolve().name)

    @cached_property
    def _sources(self) -> dict[str, index.Source | str]:
        sources = index.sources((self.root / path for path in self.paths), self._cache)
        return dict(zip(self.paths, sources.values(), strict=True))

    @cached_property
    def _endings(self) -> dict[str, list[str]]:
        """Files by each ending of their path, with and without its extension, in any case."""
        endings = defaultdict(list)
        for path in self.paths:
            name = _folded(path)
            for form in {name, name.rpartition(".")[0] if name.endswith(IMAGE_SUFFIXES) else name}:
                parts = form.split("/")
                for start in range(len(parts)):
                    endings["/".join(parts[start:])].append(path)
        return endings


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _hidden(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX", "lost+found"))


def _may_be_image(name: str) -> bool:
    return not (_hidden(name) or name.endswith(_DOCUMENTS) or name in _NOTES)


def _stop(error: OSError) -> None:
    raise error
