"""A digest of a module's source and of all project modules that it imports, for cache expiry."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

_PROJECT_PREFIX = "planetree_"
# Parsing whole files with `ast` would slow every start, so only import statements are matched.
_IMPORT_STATEMENT = re.compile(
    r"^[ \t]*(?:lazy +)?(?:from +(\.*)([\w.]*) +)?import +(\([^)]*\)|.*)", re.MULTILINE
)


@cache
def compute_source_digest(module: ModuleType) -> bytes:
    """Return a digest that changes with the source of `module` or of its transitive imports."""
    pending = [Path(module.__file__)] if module.__file__ else []
    digests: dict[Path, bytes] = {}
    while pending:
        if (path := pending.pop()) not in digests:
            digests[path], imported_paths = _scan_source(path)
            pending += imported_paths
    return hashlib.sha256(b"".join(sorted(digests.values()))).digest()


@cache
def _scan_source(path: Path) -> tuple[bytes, list[Path]]:
    """Return the digest of the file at `path`, and the project files that it imports directly."""
    source = path.read_text("utf-8")
    imported_paths: list[Path] = []
    for dots, package, names in _IMPORT_STATEMENT.findall(re.sub(r"#.*|\\\n", "", source)):
        directory = path.parents[len(dots) - 1] if dots else None
        modules = re.findall(r"(?:^|[,(])\s*([\w.]+)", names)
        if dots or package:  # each imported name is a submodule, or is defined in `package`
            modules = [package, *(f"{package}.{name}" for name in modules)]
        for module in modules:
            imported_paths += _find_source_files(module.strip("."), directory)
    return hashlib.sha256(source.encode()).digest(), imported_paths


def _find_source_files(module: str, directory: Path | None) -> Iterator[Path]:
    """Yield the source file of `module`, if any. `directory` is the base of a relative import."""
    parts = module.split(".")
    if base := directory or _find_import_root(parts[0]):
        stem = base.joinpath(*parts)
        yield from filter(_is_file, [stem.with_suffix(".py"), stem / "__init__.py"])


@cache
def _find_import_root(top_level_name: str) -> Path | None:
    spec = find_spec(top_level_name) if top_level_name.startswith(_PROJECT_PREFIX) else None
    if spec is None or spec.origin is None:
        return None
    return Path(spec.origin).parents[1 if spec.submodule_search_locations else 0]


_is_file = cache(Path.is_file)
