"""Sample-accurate onset positions, so that a 5 ms window covers the same part of every hit."""

import numpy as np

from planetree_rt.common.jit import kernel
from planetree_rt.core.features.levels import POWER_EPSILON, Samples

_POWER_FLOOR_RATIO = 1e-2  # of the mean power, so that low-level noise is equivalent to silence
_ATTACK_AMPLITUDE_RATIO = 0.15  # of the peak amplitude


@kernel
def find_change_point(samples: Samples, margin: int) -> int:
    """Return the index at which the power of `samples` rises, `margin` or more from both ends.

    This is the maximum-likelihood split into two segments of constant power. The cost is summed
    over the signal and its first difference, which locates both a kick under cymbals and a click
    over a low drum.
    """
    count = len(samples)
    cumulative_energy = np.zeros((2, count + 1))
    for i in range(1, count):
        cumulative_energy[0, i + 1] = cumulative_energy[0, i] + samples[i] ** 2
        cumulative_energy[1, i + 1] = cumulative_energy[1, i] + (samples[i] - samples[i - 1]) ** 2
    best_split, min_cost = count - margin, np.inf
    for split in range(margin, count - margin):
        cost = 0.0
        for order in range(2):
            total_energy = cumulative_energy[order, count]
            energy_before = cumulative_energy[order, split]
            power_floor = _POWER_FLOOR_RATIO * total_energy / count + POWER_EPSILON
            power_before = energy_before / split + power_floor
            power_after = (total_energy - energy_before) / (count - split) + power_floor
            if power_after > power_before:
                mean_power = total_energy / count + power_floor
                cost_before = split * np.log(power_before / mean_power)
                cost += cost_before + (count - split) * np.log(power_after / mean_power)
        if cost < min_cost:
            best_split, min_cost = split, cost
    return best_split


@kernel
def find_attack_start(samples: Samples) -> int:
    """Return the index of the first sample after any low-level precursor, such as lip noise."""
    peak = 0.0
    for sample in samples:
        peak = max(peak, abs(sample))
    index = 0
    while abs(samples[index]) < _ATTACK_AMPLITUDE_RATIO * peak:
        index += 1
    return index
