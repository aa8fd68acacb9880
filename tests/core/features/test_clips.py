import numpy as np
import pytest

from planetree_rt import InputError
from planetree_rt.core.features.clips import Clip, decode_clip, encode_clip

SAMPLES = np.float32(np.random.default_rng(0).uniform(-1, 1, 4000))


@pytest.mark.parametrize("sample_rate", [4000, 44100, 70001, 384000])
@pytest.mark.parametrize("gain", [0, 1e-5, 1, 3])
def test_round_trip_keeps_16_bits_at_any_level(sample_rate, gain):
    clip = decode_clip(encode_clip(Clip(gain * SAMPLES, sample_rate, 100, 1e-7, True)))
    assert clip.samples == pytest.approx(gain * SAMPLES, abs=gain * 2**-15)
    assert clip[1:] == (sample_rate, 100, 1e-7, True)


def test_integer_scale_is_stored_at_full_scale():
    clip = decode_clip(encode_clip(Clip(2**14 * SAMPLES, 8000, 0)))
    assert clip.samples == pytest.approx(SAMPLES / 2, abs=1e-4)


@pytest.mark.parametrize("length", [0, 10, 60, 3000])
def test_truncated_clip_is_refused(length):
    with pytest.raises(InputError, match="audio is corrupt"):
        decode_clip(encode_clip(Clip(SAMPLES, 8000, 100))[:length])
