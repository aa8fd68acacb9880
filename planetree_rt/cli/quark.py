"""Installs the Quark without overwriting a user's changes or defining a class twice.

A duplicate class prevents SuperCollider's class library from compiling.
"""

import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import platformdirs

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import write_atomically

_QUARK_NAME = "PlaneTreeRT"
_MANIFEST_NAME = ".installed.json"  # the digest of each installed file, to detect changes
_PROGRAM_FILE_NAME = ".program.json"  # the default of PlaneTreeRT.program
_CLASS_DEFINITION = re.compile(rb"^[ \t]*(PlaneTreeRT\w*)\s*(?::\s*\w+\s*)?\{", re.MULTILINE)


def install_quark(extensions_directory: Path | None = None) -> tuple[Path, list[Path]]:
    """Return the Quark's directory, and the backups of any files that the user had modified."""
    user_extensions = platformdirs.user_data_path("SuperCollider", appauthor=False) / "Extensions"
    directory = (extensions_directory or user_extensions).resolve() / _QUARK_NAME
    if directory.is_symlink() or (directory / ".git").exists():
        raise InputError(
            f"{directory}: is a symbolic link or a git checkout, so it was not modified. "
            "Update it manually, or move it and run this command again."
        )
    files, installed_digests = _read_packaged_files(), _read_manifest(directory)
    managed_names = sorted({*files, *installed_digests})
    _check_duplicate_classes(
        files, [directory.parent, user_extensions], {directory / name for name in managed_names}
    )

    backup_paths = []
    for name in managed_names:
        target = directory / name
        known_digests = (installed_digests.get(name), _compute_digest(files.get(name, b"")))
        if _is_modified(target, known_digests):
            backup_paths.append(target.rename(_choose_backup_path(target)))
        if name in files:
            _write_file(target, files[name])
        else:
            target.unlink(missing_ok=True)
    manifest = {name: _compute_digest(content) for name, content in files.items()}
    _write_file(directory / _MANIFEST_NAME, json.dumps(manifest, indent=1).encode())
    program = json.dumps(_get_program(), ensure_ascii=False)
    _write_file(directory / _PROGRAM_FILE_NAME, program.encode(errors="surrogateescape"))
    return directory, backup_paths


def _get_program() -> list[str]:
    """Return the command that started this process, without its arguments."""
    script = Path(sys.argv[0]).absolute()
    if script.stem == "planetree" and (path := shutil.which(script)):  # adds .exe on Windows
        return [str(path)]
    return [sys.executable, "-m", "planetree_rt"]


def _read_packaged_files() -> dict[str, bytes]:
    # In a checkout, the source directory is newer than the copy that an editable install made.
    root = Path(__file__).parents[2]
    is_checkout = (root / "supercollider" / f"{_QUARK_NAME}.quark").exists()
    source = root / ("supercollider" if is_checkout else "planetree_quark")
    paths = (path for path in source.rglob("[!.]*") if path.is_file())
    return {path.relative_to(source).as_posix(): path.read_bytes() for path in paths}


def _read_manifest(directory: Path) -> dict[str, str]:
    """Return the digests by file name. If the manifest is invalid, return none."""
    try:
        manifest = dict(json.loads((directory / _MANIFEST_NAME).read_bytes()))
        return {
            name: digest
            for name, digest in manifest.items()
            if directory in (directory / name).resolve().parents
        }
    except OSError, ValueError, TypeError:
        return {}


def _is_modified(path: Path, known_digests: tuple[str | None, ...]) -> bool:
    if path.is_symlink() or path.is_dir():
        return True
    return path.exists() and _compute_digest(path.read_bytes()) not in known_digests


def _check_duplicate_classes(
    files: dict[str, bytes], extension_directories: list[Path], managed_paths: set[Path]
) -> None:
    class_names = {
        class_name
        for name, content in files.items()
        if name.endswith(".sc")
        for class_name in _CLASS_DEFINITION.findall(content)
    }
    directories = [
        *extension_directories,
        platformdirs.site_data_path("SuperCollider", appauthor=False) / "Extensions",
        Path("/usr/share/SuperCollider/Extensions"),
        *_read_configured_paths("includePaths"),
    ]
    for path in _find_class_files(directories, _read_configured_paths("excludePaths")):
        if path in managed_paths:
            continue
        if duplicates := class_names & set(_CLASS_DEFINITION.findall(path.read_bytes())):
            raise InputError(
                f"{path} already defines {min(duplicates).decode()}, and SuperCollider cannot "
                "start with a duplicate class. Nothing was changed. Keep using that copy, or "
                "remove it from SuperCollider's class paths and run this command again."
            )


def _read_configured_paths(key: str) -> list[Path]:
    """Return the directories under `key` in sclang_conf.yaml, which Quarks.install updates."""
    path = platformdirs.user_config_path("SuperCollider", appauthor=False) / "sclang_conf.yaml"
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    match = re.search(rf"^{key}:(.*(?:\n(?!\w).*)*)", text, re.MULTILINE)
    value = match[1].strip() if match else ""
    is_inline = value.startswith("[")
    entries = value.strip("[]").split(",") if is_inline else re.findall(r"(?m)^\s*-\s+(.*)", value)
    return [Path(entry.strip(" \t\n'\"")).expanduser() for entry in entries if entry.strip()]


def _find_class_files(roots: list[Path], excluded_directories: list[Path]) -> Iterator[Path]:
    """Yield the .sc files that sclang would compile."""
    visited = {directory.resolve() for directory in excluded_directories}
    for root in roots:
        for directory_name, subdirectories, file_names in os.walk(root, followlinks=True):
            directory = Path(directory_name).resolve()
            if directory in visited or directory.name.lower() == "ignore":
                subdirectories.clear()
                continue
            visited.add(directory)
            paths = (directory / name for name in file_names if name.endswith(".sc"))
            yield from filter(Path.is_file, paths)


def _choose_backup_path(path: Path) -> Path:
    """Return an unused path with an extension that sclang does not compile."""
    candidates = (path.with_name(f"{path.name}.yours{number}") for number in count(1))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))


def _write_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def _compute_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
