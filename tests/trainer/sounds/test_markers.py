import struct

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from planetree_rt import InputError
from planetree_trainer.sounds.discovery import find_labelled_files
from planetree_trainer.sounds.markers import Region
from tests.support.files import corrupt_bytes, expect_success_or_input_error, write_file

REGIONS = [Region(0.5, 1, "kick"), Region(61.25, 62, "hi hat")]
POINTS = [Region(start, start, label) for start, _, label in REGIONS]
REAPER_HEADER = "#,Name,Start,End,Length\n"
AUDACITY_TEXT = "0.5\t1\tkick\n61.25\t62\thi hat\n"


def write_recording(path, cues=()):
    """Write a WAV file at 8 kHz. `cues` are regions, whose labels may be bytes."""

    def pack_chunk(tag, content):
        return tag + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)

    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.zeros(100), 8000)
    points, texts = struct.pack("<I", len(cues)), b"adtl"
    for cue_id, (start, end, label) in enumerate(cues, 1):
        points += struct.pack("<II4s8xI", cue_id, 0, b"data", int(start * 8000))
        texts += pack_chunk(b"labl", struct.pack("<I", cue_id) + label.encode() + b"\0")
        texts += pack_chunk(b"ltxt", struct.pack("<II12x", cue_id, int((end - start) * 8000)))
    chunks = pack_chunk(b"cue ", points) + pack_chunk(b"LIST", texts) if cues else b""
    return write_file(path, pack_chunk(b"RIFF", path.read_bytes()[8:] + chunks))


def find_regions(*paths):
    return [file.regions for file in find_labelled_files(paths)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.5,1,kick\r\n61.25, 62, hi hat\r\n", REGIONS),
        ("0.5\t1\tkick\t0.9\n61.25\t62\thi hat\t0.7", REGIONS),
        ("0,5;1;kick\n61,25;62;hi hat", REGIONS),
        ("Take 2\n0,5 1 kick\n61,25 62 hi hat", REGIONS),
        ("Label,Start (s),End (s)\nkick,0.5,1\nhi hat,61.25,62", REGIONS),
        (
            REAPER_HEADER + 'R1,kick,0:00.500,0:01.000,0:00.5\nR2,"hi hat",1:01.25,1:02,0:00.75',
            REGIONS,
        ),
        (REAPER_HEADER + "M1,kick,0.5,,\nM2,hi hat,0:01:01.250,,", POINTS),
        ('0.500000000,"kick"\n61.250000000,hi hat', POINTS),
        ("0.5\tkick\n61.25\thi hat", POINTS),
        ("0.5,7,0.5,kick\n61.25,0,0.75,hi hat", REGIONS),
        ("TIME,VALUE,DURATION,LABEL\n0.5,7,0.5,kick\n61.25,0,0.75,hi hat", REGIONS),
    ],
)
@pytest.mark.parametrize("name", ["take.txt", "take.csv"])
def test_marker_dialects_give_the_same_regions(tmp_path, name, text, expected):
    recording, markers = write_recording(tmp_path / "take.wav"), write_file(tmp_path / name, text)
    for paths in [recording], [tmp_path], [markers, recording]:
        assert find_regions(*paths) == [expected]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (REAPER_HEADER + "M1,kick,1.1.00,,", "line 2.*minutes:seconds"),
        ("0.5,0.2,kick\n1,2,hat", "line 1"),
        ("0.5,1,kick\nsoon,2,hat", "line 2"),
        ("0,50,1,00,kick", "line 1"),
        ("the first hit is a kick", "no line has a time"),
        (AUDACITY_TEXT.encode("utf-16"), "not UTF-8"),
    ],
)
def test_unreadable_marker_file_is_an_error(tmp_path, text, cause):
    write_recording(tmp_path / "day" / "take.wav")
    write_file(tmp_path / "day" / "take.txt", text)
    write_file(write_recording(tmp_path / "day" / "other.wav").with_suffix(".txt"), AUDACITY_TEXT)
    with pytest.raises(InputError, match=rf"take\.txt.*{cause}"):
        find_regions(tmp_path)


@pytest.mark.parametrize(
    "name", ["a/one.txt", "a/One_markers.CSV", "a/labels.txt", "labels/one.txt"]
)
def test_marker_files_are_matched_in_subdirectories(tmp_path, name):
    for recording in "a/one.wav", "b/two.wav":
        write_recording(tmp_path / recording)
    (tmp_path / "labels").mkdir()
    write_file(tmp_path / name, AUDACITY_TEXT)
    write_file(tmp_path / "b" / "README.txt", "2 takes, recorded at 48 kHz.\nLicence: CC0\n")
    assert find_regions(tmp_path) == [REGIONS, []]


def test_marker_file_without_a_recording_is_an_error(tmp_path):
    for name in "take1.wav", "take2.wav":
        write_recording(tmp_path / name)
    write_file(tmp_path / "take12.txt", AUDACITY_TEXT)
    with pytest.raises(InputError, match=r"take12\.txt: .* matches no single recording"):
        find_regions(tmp_path)


@pytest.mark.parametrize("regions", [REGIONS, POINTS])
def test_named_cues_are_regions_unless_there_is_a_marker_file(tmp_path, regions):
    recording = write_recording(tmp_path / "take.wav", [*regions, Region(0, 0, "Tempo: 120.0")])
    assert find_regions(recording) == [regions]
    write_file(tmp_path / "take.txt", "1\t2\ttom")
    assert find_regions(recording) == [[Region(1, 2, "tom")]]


def test_sampler_cues_do_not_override_a_class_directory(tmp_path):
    write_recording(tmp_path / "kick" / "a.wav", [Region(0, 0, "attack")])
    write_recording(tmp_path / "kick" / "b.wav", [Region(0, 0, "Slice 1"), Region(1, 1, "Slice 2")])
    assert find_regions(tmp_path) == [[], []]


@given(st.data())
def test_fuzzed_markers_are_rejected_or_read(tmp_path, data):
    recording = write_recording(tmp_path / "cues" / "take.wav", REGIONS)
    write_file(recording, data.draw(corrupt_bytes(recording.read_bytes(), [b"\xff" * 4, bytes(4)])))
    text = data.draw(
        corrupt_bytes(AUDACITY_TEXT.encode(), [b",", b'"', b"\r", b":", b"time,name\n"])
    )
    write_file(tmp_path / "take.txt", text)
    for path in recording, write_recording(tmp_path / "take.wav"):
        with expect_success_or_input_error():
            (regions,) = find_regions(path)
            assert all(0 <= start <= end for start, end, _ in regions)
