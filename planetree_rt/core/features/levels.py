"""Signal level measurement."""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel

Samples = NDArray[np.float32]  # one channel; full scale is 1

POWER_EPSILON = 1e-30  # keeps a power away from zero and from denormals
MIN_LOUDNESS_DBFS = -120.0
_RMS_WINDOW_MS = 5


@kernel(refcount=False)
def compute_loudness(samples: Samples, sample_rate: int) -> float:
    """Return the maximum RMS level of `samples` over a sliding 5 ms window, in dBFS."""
    window_length = sample_rate * _RMS_WINDOW_MS // 1000
    energy = 0.0
    for sample in samples[:window_length]:
        energy += np.float64(sample) ** 2
    max_energy, entering_samples = energy, samples[window_length:]
    for i in range(len(entering_samples)):
        energy += np.float64(entering_samples[i]) ** 2 - np.float64(samples[i]) ** 2
        if energy > max_energy:
            max_energy = energy
    return max(10 * np.log10(max_energy / window_length + POWER_EPSILON), MIN_LOUDNESS_DBFS)
