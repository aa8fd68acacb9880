from collections import Counter

import numpy as np
import pytest

from planetree_rt import InputError
from planetree_rt.audio.drums import KIT, RATE, mix, stroke
from planetree_trainer.sounds.markers import Region, read_regions
from planetree_trainer.sounds.material import contains_audio, read_sounds
from tests.support.audio import (
    generate_noise,
    synthesise_pattern,
    synthesise_word,
    write_audio,
    write_kit,
)
from tests.support.shared import DATA_DIRECTORY

RNG = np.random.default_rng(0)
SNARE = stroke(KIT["snare"], RNG)


def count_examples(*paths, **options):
    """Return the example count of each class, and the messages of `read_sounds`."""
    lines = []
    examples = read_sounds(paths, say=lines.append, **options)
    return dict(Counter(examples.labels[index] for index in examples.classes)), "\n".join(lines)


def test_formats_sample_rates_and_channel_counts_can_be_mixed(tmp_path):
    class_directory = tmp_path / "rim tip"
    write_audio(class_directory / "a.WAV", SNARE, 44101, subtype="PCM_24")
    write_audio(class_directory / "b.aiff", np.column_stack([SNARE, SNARE / 2]), 44100)
    write_audio(class_directory / "deeper" / "c.flac", SNARE, 96000)
    write_audio(class_directory / "d.ogg", SNARE)
    write_audio(class_directory / "e.mp3", SNARE)
    write_audio(class_directory / "f.wav", SNARE, 8000)
    write_audio(tmp_path / "tick" / "short.wav", SNARE[:213])
    (class_directory / "a.txt").write_text("recorded on Tuesday")
    (class_directory / "._a.wav").write_text("AppleDouble metadata")
    counts, messages = count_examples(tmp_path)
    assert counts == {"rim tip": 6, "tick": 1}
    assert messages == (
        "rim tip/f.wav has a sample rate of 8,000 Hz, so the analysis is limited to 3,600 Hz."
    )


def test_silent_and_corrupt_files_are_reported_and_skipped(tmp_path):
    write_audio(tmp_path / "snare" / "good.wav", SNARE)
    write_audio(tmp_path / "snare" / "silent.wav", np.zeros(RATE))
    write_audio(tmp_path / "snare" / "room.wav", 1e-3 * generate_noise(2))
    write_audio(tmp_path / "snare" / "empty.wav", np.zeros(0))
    write_audio(tmp_path / "snare" / "slow.wav", SNARE, 3999)
    (tmp_path / "snare" / "broken.wav").write_bytes(b"RIFF....")
    (tmp_path / "snare" / "phone.m4a").write_bytes(b"....ftyp")
    counts, messages = count_examples(tmp_path)
    assert counts == {"snare": 1}
    for name in ("silent.wav", "room.wav", "empty.wav", "slow.wav", "broken.wav", "phone.m4a"):
        assert f"Skipped {tmp_path / 'snare' / name}: " in messages


def test_input_without_sounds_is_rejected(tmp_path):
    assert not contains_audio([tmp_path])
    write_audio(tmp_path / "a" / "silent.wav", np.zeros(100))
    assert contains_audio([tmp_path])
    with pytest.raises(InputError, match="no sounds were found"):
        count_examples(tmp_path)
    with pytest.raises(InputError, match="no such file"):
        count_examples(tmp_path / "missing.wav")


def test_leading_silence_does_not_change_features(tmp_path):
    write_audio(tmp_path / "a.wav", SNARE, subtype="FLOAT")
    write_audio(tmp_path / "b.wav", mix([(0.0671, SNARE)], 1), subtype="FLOAT")
    trimmed, padded = read_sounds([tmp_path]).windows
    assert padded == pytest.approx(trimmed, abs=0.2)


@pytest.mark.parametrize(
    ("interval_seconds", "seconds", "count"), [(0.1, 2.99, 1), (0.6, 2.99, 4), (0.1, 3.0, 4)]
)
def test_recording_is_segmented_unless_it_is_one_burst_in_a_clip(
    tmp_path, interval_seconds, seconds, count
):
    strokes = [(interval_seconds * i, SNARE) for i in range(4)]
    write_audio(tmp_path / "roll.wav", mix(strokes, seconds))
    assert count_examples(tmp_path) == ({"roll": count}, "roll.wav: 4 sounds" * (count > 1))


def test_sustained_clip_without_onset_is_one_example(tmp_path):
    write_audio(tmp_path / "note.wav", 0.3 * np.sin(np.arange(2 * RATE) / 10))
    assert count_examples(tmp_path)[0] == {"note": 1}


def test_long_recordings_are_labelled_by_full_file_name(tmp_path):
    write_audio(tmp_path / "tom1.wav", synthesise_pattern(["tom"] * 15))
    words = [(0.9 * i + 0.3, synthesise_word([500, 1500], RNG)) for i in range(6)]
    write_audio(tmp_path / "tom2.wav", mix(words, 6))
    assert count_examples(tmp_path) == (
        {"tom1": 15, "tom2": 6},
        "tom1.wav: 15 sounds\ntom2.wav: 6 sounds",
    )


def test_class_directories_and_numbered_clips_are_labelled(tmp_path):
    kit = write_kit(tmp_path / "kit", strokes=2)
    assert count_examples(kit / "kick", kit / "hat")[0] == {"kick": 2, "hat": 2}
    for name in ("kick 1", "kick_02", "snare1"):
        write_audio(tmp_path / "flat" / f"{name}.wav", SNARE)
    assert count_examples(tmp_path / "flat")[0] == {"kick": 2, "snare": 1}


def test_audacity_regions_and_point_labels_are_read(tmp_path):
    take = write_audio(
        tmp_path / "take.wav", synthesise_pattern(["kick", "hat", "kick", "hat"], 0.5)
    )
    (tmp_path / "take.txt").write_text(
        "0,48\t0,9\t../kick drum\n\\\t100\t2000\n1.01\t1.01\t...\n1.3\t2.1\t../kick drum\n"
        "1.95\t2.2\t...\n2.3\t2.4\n2.6\t2.8\tnothing\n99\t100\tlate\n"
    )
    counts, messages = count_examples(take)
    assert counts == {"../kick drum": 2, "...": 2}
    assert "1 label of take.wav with no text" in messages
    assert "2 labels of take.wav over silence" in messages
    label_path = (tmp_path / "take.txt").rename(tmp_path / "Label Track.txt")
    for paths in ([take, label_path], [tmp_path]):
        names = read_sounds(paths, say=print).names
        assert list(names) == [f"take.wav at {time:.2f} s" for time in (0.5, 1, 1.5, 2)]


def test_long_region_is_segmented(tmp_path):
    take = write_audio(tmp_path / "take.wav", synthesise_pattern(["kick"] * 8 + ["hat"] * 8, 0.5))
    (tmp_path / "take.txt").write_text("0.5\t4.3\tkick\n4.4\t9\that\n")
    assert count_examples(take)[0] == {"kick": 8, "hat": 8}


@pytest.mark.parametrize("line", ["2\t1\tback", "nan\t1\ta", "1\tlater\ta", "-1\t1\ta"])
@pytest.mark.parametrize("first_line", ["0\t1\ta", "start\tend\tlabel"])
def test_invalid_label_line_error_names_line(tmp_path, first_line, line):
    (tmp_path / "take.txt").write_text(f"{first_line}\n{line}\n")
    with pytest.raises(InputError, match=r"take\.txt, line 2"):
        count_examples(write_audio(tmp_path / "take.wav", SNARE))


@pytest.mark.needs("shared")
def test_label_file_exported_by_audacity_is_parsed():
    regions = read_regions(DATA_DIRECTORY / "audacity" / "afguide-first.txt")
    assert (len(regions), len({region.label for region in regions})) == (45, 23)
    assert regions[0] == Region(1.800998, 1.972245, "the")


@pytest.mark.parametrize(
    ("valid_ms", "invalid_ms"), [(3, 2.9), (2000, 2001), (0, float("nan")), (np.int64(20), -1)]
)
def test_listen_ms_is_validated_at_its_limits(tmp_path, valid_ms, invalid_ms):
    clip = write_audio(tmp_path / "a.wav", SNARE)
    assert read_sounds([clip], valid_ms).recipe["listen_ms"] == valid_ms
    with pytest.raises(InputError, match=r"`listen_ms` is .* 3 to 2000"):
        read_sounds([clip], invalid_ms)


@pytest.mark.parametrize(
    ("directory_name", "counts"), [("Pad", {"pad": 2}), ("x", {"pad1": 1, "pad2": 1})]
)
def test_numbered_clips_in_class_directory_are_one_class(tmp_path, directory_name, counts):
    for name in ("pad1.wav", "pad2.wav"):
        write_audio(tmp_path / directory_name / name, SNARE)
    assert count_examples(tmp_path / directory_name)[0] == counts
