import numpy as np
import pytest
import soundfile

from planetree_rt import InputError
from planetree_rt.core.features.audio_file import AudioFile

RATE = 8000
SAMPLES = np.random.default_rng(0).integers(-8000, 8000, 2 * RATE).astype(np.float32) / 2**15


def read_all_samples(path, channel=None):
    with AudioFile(path, channel) as file:
        return np.concatenate(list(file.read_blocks()))


def write_with_chunk_size(path, tag, size_bytes):
    soundfile.write(path, SAMPLES, RATE)
    content = bytearray(path.read_bytes())
    offset = content.index(tag) + 4
    content[4:8], content[offset : offset + 4] = bytes(4), size_bytes
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("declared_size", [0, 4096, 2**32 - 1])
def test_unfinalised_wav_is_read_whole_and_not_modified(tmp_path, declared_size):
    path = write_with_chunk_size(tmp_path / "a.wav", b"data", declared_size.to_bytes(4, "little"))
    content = path.read_bytes()
    np.testing.assert_array_equal(read_all_samples(path), SAMPLES)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "trailer", [b"JUNK\x00\x08\x00\x00" + bytes(2048), b"ID3\x04" + bytes(2048)]
)
def test_metadata_after_the_samples_is_not_audio(tmp_path, trailer):
    soundfile.write(path := tmp_path / "a.wav", SAMPLES, RATE)
    path.write_bytes(path.read_bytes() + trailer)
    np.testing.assert_array_equal(read_all_samples(path), SAMPLES)


def test_unfinalised_aiff_is_rejected_by_cause(tmp_path):
    with pytest.raises(InputError, match="its header gives no length"):
        AudioFile(write_with_chunk_size(tmp_path / "a.aiff", b"SSND", (8).to_bytes(4)))


def test_truncated_file_is_read_or_rejected_by_cause(tmp_path):
    for path in tmp_path / "a.wav", tmp_path / "a.flac":
        soundfile.write(path, SAMPLES, RATE)
        path.write_bytes(path.read_bytes()[: 2 * RATE + 44])
    np.testing.assert_array_equal(read_all_samples(tmp_path / "a.wav"), SAMPLES[:RATE])
    with pytest.raises(InputError, match="truncated or corrupt"):
        read_all_samples(tmp_path / "a.flac")


@pytest.mark.parametrize(
    ("gains", "expected_gain"), [((1, -1), 1), ((-0.75, 1), 1), ((1, 0), 0.5), ((1, 0.5), 0.75)]
)
def test_channels_are_averaged_unless_they_cancel(tmp_path, gains, expected_gain):
    soundfile.write(path := tmp_path / "a.wav", np.outer(SAMPLES, gains), RATE, "FLOAT")
    np.testing.assert_allclose(read_all_samples(path), expected_gain * SAMPLES, atol=1e-7)
    np.testing.assert_allclose(read_all_samples(path, 2), gains[1] * SAMPLES, atol=1e-7)
