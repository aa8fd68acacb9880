import numpy as np
import pytest

from planetree_rt.core.features.fft import PowerSpectrumAnalyser


@pytest.mark.parametrize("fft_size", [2, 80, 210, 441, 882, 926, 960, 1024, 1764, 7680])
@pytest.mark.parametrize("frame_count", [0, 5, 19])
def test_powers_equal_those_of_numpy(fft_size, frame_count):
    frames = np.random.default_rng(0).normal(size=(frame_count, fft_size)).astype(np.float32)
    expected = np.abs(np.fft.rfft(np.float64(frames), norm="ortho")) ** 2
    for bin_count in (fft_size // 3, fft_size // 2 + 1):
        powers = PowerSpectrumAnalyser(fft_size, bin_count).compute_powers(frames)
        assert powers.dtype == np.float32 and powers.flags.c_contiguous
        np.testing.assert_allclose(powers, expected[:, :bin_count], rtol=1e-5, atol=1e-6)


def test_result_is_independent_of_other_frames():
    frames = np.random.default_rng(0).normal(size=(11, 960)).astype(np.float32)
    frames[::2] *= 2**31
    analyser = PowerSpectrumAnalyser(960, 481)
    single_results = [analyser.compute_powers(frame[None])[0] for frame in frames]
    assert np.array_equal(analyser.compute_powers(frames), single_results)
