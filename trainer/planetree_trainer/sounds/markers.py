"""Time markers: label files of Audacity, Reaper and Sonic Visualiser, and cues in WAV files."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from planetree_rt.common.errors import InputError
from planetree_rt.common.files import read_text
from planetree_rt.formats.delimited.cells import (
    normalize_name,
    parse_number,
    parse_text,
    unquote_cell,
)
from planetree_rt.formats.riff import read_cues
from planetree_trainer.readers.times import parse_clock_time

MARKER_SUFFIXES = (".txt", ".csv", ".tsv", ".lab")
_SAMPLE_LENGTH = 4096  # characters, from which a file of markers is told from notes
_ROLE_BY_NAME = {
    **dict.fromkeys(("start", "time", "onset", "begin"), "start"),
    **dict.fromkeys(("end", "stop", "offset"), "end"),
    **dict.fromkeys(("duration", "length"), "duration"),
    **dict.fromkeys(("label", "name", "class", "text"), "label"),
}
# The roles of the cells in a file with no header, by the number of times that start a line.
_POINT_ROLES, _AUDACITY_ROLES = ["start", "label"], ["start", "end", "label"]
_SONIC_VISUALISER_ROLES = ["start", "value", "duration", "label"]
# Editors and loop tools write cues with such names, which are not classes.
_AUTOMATIC_CUE_NAME = re.compile(
    r"((marker|cue|region|slice|loop|tempo|beat|mark)s?)[\W\d_]*", re.I
)


class Region(NamedTuple):
    start_seconds: float
    end_seconds: float  # equal to `start_seconds` for a point label
    label: str  # may be empty


def read_regions(path: Path) -> list[Region]:
    """Return the regions in time order. Lines before the first one may be a title or a header."""
    regions: list[Region] = []
    for line_number, line, region in _parse_lines(read_text(path)):
        if region:
            regions.append(region)
        elif regions or _resembles_marker(line):
            raise InputError(
                f"{path}, line {line_number}: found {line!r:.60}; expected a start, an optional "
                "end and a label, separated by tabs or commas. Correct the line, or export the "
                "markers again with times in seconds or minutes:seconds."
            )
    if not regions:
        raise InputError(
            f"{path}: no line has a time in seconds and a label. Export the markers again or, if "
            "it is not a marker file, give it a name that differs from its recording's."
        )
    return sorted(regions)


def is_marker_file(path: Path) -> bool:
    """Return whether most lines at the start of a file are markers, even invalid ones."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = list(_parse_lines(file.read(_SAMPLE_LENGTH).replace("\0", "")))
    marker_count = sum(bool(region) or _resembles_marker(line) for _, line, region in lines)
    return marker_count > 0 and 2 * marker_count >= len(lines)


def read_cue_regions(path: Path) -> list[Region]:
    """Return the cues of a WAV file that a user has named, in time order."""
    regions = (Region(start, end, _parse_label(label)) for start, end, label in read_cues(path))
    return sorted(each for each in regions if not _AUTOMATIC_CUE_NAME.fullmatch(each.label))


def _resembles_marker(line: str) -> bool:
    """Return whether one of the first two delimited cells is a number, as in `1<tab>x` or `M1,`."""
    cells = re.split(r"[\t,;]", line)
    return len(cells) > 1 and any(
        re.fullmatch(r'[\s"MR-]*\d[\d.:]*\s*\w{0,3}"?', c) for c in cells[:2]
    )


def _parse_lines(text: str) -> Iterator[tuple[int, str, Region | None]]:
    """Yield the number, text and region of each line other than a header or an empty one."""
    header_roles = None
    for line_number, line in enumerate(text.split("\n"), 1):
        if not line.strip(" \t,;") or line.startswith("\\"):  # that starts a frequency range
            continue
        region = None
        for cells in _split_line(line):
            if header_roles is None and (header_roles := _parse_header(cells)):
                break
            if region := _parse_region(cells, header_roles):
                yield line_number, line, region
                break
        else:
            yield line_number, line, None


def _split_line(line: str) -> Iterator[list[str]]:
    """Yield the cells for each plausible separator. Commas may be decimal marks, so are last."""
    if "\t" in line:
        yield [unquote_cell(cell.encode()) for cell in line.rstrip().split("\t")]
        return
    for separator in "; ,":
        if separator == " ":
            cells = [unquote_cell(cell.encode()) for cell in line.split(maxsplit=2)]
            if len(cells) > 1 and _parse_time(cells[1]) is not None:
                yield cells
        elif separator in line and len(line) <= csv.field_size_limit():
            yield next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _parse_header(cells: list[str]) -> list[str] | None:
    first_words = (re.split(r"[ _(]", normalize_name(cell))[0] for cell in cells)
    roles = [_ROLE_BY_NAME.get(word, "") for word in first_words]
    return roles if "start" in roles and "label" in roles else None


def _parse_region(cells: list[str], roles: list[str] | None) -> Region | None:
    while cells and not cells[-1].strip():
        cells = cells[:-1]
    if roles is None:
        is_time = [_parse_time(cell) is not None for cell in cells]
        if is_time[:3] == [True] * 3 and len(cells) == 4:
            roles = _SONIC_VISUALISER_ROLES
        elif is_time[2:3] == [False]:
            roles, cells = _AUDACITY_ROLES, cells[:3]  # other tools append columns
        else:
            roles = _POINT_ROLES if is_time == [True, False] else _AUDACITY_ROLES
    cell_by_role = {role: cell for role, cell in zip(roles, cells, strict=False) if cell.strip()}
    start = end = _parse_time(cell_by_role.get("start", ""))
    if "end" in cell_by_role:
        end = _parse_time(cell_by_role["end"])
    elif "duration" in cell_by_role:
        duration = _parse_time(cell_by_role["duration"])
        end = None if start is None or duration is None else start + duration
    if start is None or end is None or not 0 <= start <= end < math.inf or len(cells) > len(roles):
        return None
    return Region(start, end, _parse_label(cell_by_role.get("label", "")))


def _parse_time(cell: str) -> float | None:
    return parse_clock_time(cell.strip()) if ":" in cell else parse_number(cell, None)


def _parse_label(cell: str) -> str:
    return parse_text(" ".join(cell.split()))
