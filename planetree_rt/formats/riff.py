"""The chunks of a WAV file that libsndfile does not handle: named cues, and a stale data size."""

import io
import os
import struct
from collections.abc import Buffer, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from planetree_rt.common.errors import InputError

_FILE_HEADER_SIZE, _CHUNK_HEADER = 12, struct.Struct("<4sI")
_CUE_POINT = struct.Struct("<I16xI")  # id and frame offset
_UNKNOWN_SIZE = b"\xff" * 4  # makes libsndfile read to the end of the file
_MIN_UNDECLARED_BYTES = 512  # fewer may be padding or an ID3v1 tag


class Chunk(NamedTuple):
    tag: bytes
    start: int  # of its content, in bytes
    size: int


class Cue(NamedTuple):
    start_seconds: float
    end_seconds: float
    label: str


class UnfinalisedWavFile(io.FileIO):
    """Reads a WAV file as if the size field at `size_offset` were unknown. Nothing is written."""

    def __init__(self, path: Path, size_offset: int) -> None:
        super().__init__(path)
        self._size_offset = size_offset

    def readinto(self, buffer: Buffer) -> int:
        first_index = self._size_offset - self.tell()
        count = super().readinto(buffer)
        for index, value in enumerate(_UNKNOWN_SIZE, first_index):
            if 0 <= index < count:
                memoryview(buffer)[index] = value
        return count


def find_stale_size_offset(path: Path) -> int | None:
    """Return the offset of the data chunk's size, if samples follow its declared end.

    A recorder writes the final size when it closes the file, so a crash leaves an earlier one.
    """
    with path.open("rb") as file:
        chunks = list(_iterate_wav_chunks(file))
        if not chunks or chunks[-1].tag != b"data":
            return None
        file.seek(end := chunks[-1].start + chunks[-1].size)
        is_tag = file.read(3) == b"ID3"
    is_stale = path.stat().st_size - end >= _MIN_UNDECLARED_BYTES and not is_tag
    return chunks[-1].start - len(_UNKNOWN_SIZE) if is_stale else None


def read_cues(path: Path) -> list[Cue]:
    """Return the named cue points and regions of a WAV file, or nothing for another format."""
    with path.open("rb") as file:
        content_by_tag = {}
        for chunk in list(_iterate_wav_chunks(file)):
            file.seek(chunk.start)
            if chunk.tag in (b"fmt ", b"cue ") or (chunk.tag, file.read(4)) == (b"LIST", b"adtl"):
                unread_size = max(chunk.start + chunk.size - file.tell(), 0)
                content_by_tag[chunk.tag] = file.read(min(unread_size, path.stat().st_size))
    if len(content_by_tag) < 3:
        return []
    try:
        return _parse_cues(*(content_by_tag[tag] for tag in (b"fmt ", b"cue ", b"LIST")))
    except struct.error, ZeroDivisionError, UnicodeDecodeError:
        raise InputError(
            f"{path}: its cue markers are corrupt, or their names are not UTF-8. Save the file "
            "again, or export the markers to a label file with the same name."
        ) from None


def _parse_cues(format_content: bytes, cue_content: bytes, list_content: bytes) -> list[Cue]:
    (sample_rate,) = struct.unpack_from("<4xI", format_content)
    start_by_id = dict(_CUE_POINT.iter_unpack(cue_content[4:]))
    label_by_id, length_by_id = {}, {}
    for tag, start, size in _iterate_chunks(io.BytesIO(list_content), 0):
        content = list_content[start : start + size]
        if tag == b"labl":
            (cue_id,) = struct.unpack_from("<I", content)
            label_by_id[cue_id] = content[4:].partition(b"\0")[0].decode()
        elif tag == b"ltxt":
            cue_id, length = struct.unpack_from("<II", content)
            length_by_id[cue_id] = length
    return [
        Cue(start / sample_rate, (start + length_by_id.get(cue_id, 0)) / sample_rate, label)
        for cue_id, start in start_by_id.items()
        if (label := label_by_id.get(cue_id))
    ]


def _iterate_wav_chunks(file: BinaryIO) -> Iterator[Chunk]:
    header = file.read(_FILE_HEADER_SIZE)
    if header[:4] == b"RIFF" and header[8:] == b"WAVE":
        yield from _iterate_chunks(file, _FILE_HEADER_SIZE)


def _iterate_chunks(file: BinaryIO, offset: int) -> Iterator[Chunk]:
    """Yield the chunks from `offset`, up to the first bytes that are not a chunk header."""
    file_size, follows_data = file.seek(0, os.SEEK_END), False
    while offset + _CHUNK_HEADER.size <= file_size:
        file.seek(offset)
        tag, size = _CHUNK_HEADER.unpack(file.read(_CHUNK_HEADER.size))
        offset += _CHUNK_HEADER.size
        # Samples may resemble a tag, but then the size rarely fits in the file.
        if not tag.replace(b" ", b"").replace(b"_", b"").isalnum() or (
            follows_data and offset + size > file_size
        ):
            return
        yield Chunk(tag, offset, size)
        offset += size + size % 2
        follows_data = tag == b"data"
