"""Power spectra of real frames, in one kernel call, with one frame per SIMD lane.

For the few frames of a hit, most of the time of `np.fft.rfft` is spent on planning and dispatch.
A frame of N samples is transformed as N / 2 complex values, by mixed-radix decimation in time.
Lanes are independent, so a frame's result does not depend on the other frames.
"""

import numpy as np
from numpy.typing import NDArray

from planetree_rt.common.jit import kernel
from planetree_rt.core.simd import (
    Vector,
    add_lanes,
    create_vector,
    load_vector,
    multiply_add_lanes,
    multiply_lanes,
    store_vector,
    subtract_lanes,
)

Floats = NDArray[np.float32]

_RADICES = (7, 5, 3, 2)  # in the order of the passes
_LANE_COUNT = 8
_ELEMENT_SIZE = 2 * _LANE_COUNT  # floats: the real parts of all lanes, then the imaginary parts
_SCRATCH_ELEMENT_COUNT = max(_RADICES)


class PowerSpectrumAnalyser:
    """Computes the first `bin_count` of `abs(np.fft.rfft(frames, norm="ortho")) ** 2`."""

    def __init__(self, fft_size: int, bin_count: int) -> None:
        radices, input_order = [], np.zeros(1, np.int64)
        for radix in _RADICES:
            while fft_size % (2 * radix * len(input_order)) == 0:
                radices.append(radix)
                input_order = np.add.outer(np.arange(radix), radix * input_order).ravel()
        self._is_supported_size = 2 * len(input_order) == fft_size
        self._radices, self._input_order = np.array(radices, np.int64), input_order
        angles = 2 * np.pi * np.arange(fft_size) / fft_size
        self._twiddles = np.column_stack([np.cos(angles), -np.sin(angles)]).astype(np.float32)
        self._bin_count = bin_count

    def compute_powers(self, frames: Floats) -> Floats:
        """Return the powers (n, bin_count) of `frames` (n, fft_size)."""
        if self._is_supported_size:
            return _compute_powers(
                frames, self._radices, self._input_order, self._twiddles, self._bin_count
            )
        return np.abs(np.fft.rfft(frames, norm="ortho")[:, : self._bin_count]) ** 2


@kernel(python_callable=False, refcount=False)
def _load_element(data: Floats, index: int) -> tuple[Vector, Vector]:
    offset = index * _ELEMENT_SIZE
    return load_vector(data, offset, _LANE_COUNT), load_vector(
        data, offset + _LANE_COUNT, _LANE_COUNT
    )


@kernel(python_callable=False, refcount=False)
def _store_element(data: Floats, index: int, real: Vector, imaginary: Vector) -> None:
    store_vector(data, index * _ELEMENT_SIZE, real)
    store_vector(data, index * _ELEMENT_SIZE + _LANE_COUNT, imaginary)


@kernel(python_callable=False, refcount=False)
def _rotate_element(
    real: Vector, imaginary: Vector, twiddles: Floats, index: int
) -> tuple[Vector, Vector]:
    """Return the complex product with `twiddles[index]`."""
    cosine, sine = twiddles[np.uint64(index), 0], twiddles[np.uint64(index), 1]
    return (
        multiply_add_lanes(real, cosine, multiply_lanes(imaginary, -sine)),
        multiply_add_lanes(real, sine, multiply_lanes(imaginary, cosine)),
    )


@kernel(python_callable=False, refcount=False)
def _apply_radix_2_pass(data: Floats, twiddles: Floats, span: int) -> None:
    """Merge pairs of transforms of length `span`."""
    twiddle_step = len(twiddles) // (2 * span)
    for start in range(0, len(twiddles) // 2, 2 * span):
        for index in range(start, start + span):
            a_real, a_imaginary = _load_element(data, index)
            b_real, b_imaginary = _load_element(data, index + span)
            b_real, b_imaginary = _rotate_element(
                b_real, b_imaginary, twiddles, (index - start) * twiddle_step
            )
            _store_element(
                data, index, add_lanes(a_real, b_real), add_lanes(a_imaginary, b_imaginary)
            )
            _store_element(
                data,
                index + span,
                subtract_lanes(a_real, b_real),
                subtract_lanes(a_imaginary, b_imaginary),
            )


@kernel(inline="always")
def _apply_odd_radix_pass(data: Floats, twiddles: Floats, span: int, radix: int) -> None:
    """Merge groups of `radix` transforms of length `span`.

    Inputs q and radix - q have conjugate factors, so their sum and difference are computed first.
    """
    scratch, root_step = len(twiddles) // 2, len(twiddles) // radix
    twiddle_step, zero = root_step // span, create_vector(np.float32(0), _LANE_COUNT)
    for start in range(0, scratch, radix * span):
        for index in range(start, start + span):
            twiddle_index = (index - start) * twiddle_step
            for q in range(1, radix // 2 + 1):
                a_real, a_imaginary = _load_element(data, index + q * span)
                b_real, b_imaginary = _load_element(data, index + (radix - q) * span)
                a_real, a_imaginary = _rotate_element(
                    a_real, a_imaginary, twiddles, q * twiddle_index
                )
                b_real, b_imaginary = _rotate_element(
                    b_real, b_imaginary, twiddles, (radix - q) * twiddle_index
                )
                _store_element(
                    data,
                    scratch + q,
                    add_lanes(a_real, b_real),
                    add_lanes(a_imaginary, b_imaginary),
                )
                _store_element(
                    data,
                    scratch + radix - q,
                    subtract_lanes(a_real, b_real),
                    subtract_lanes(a_imaginary, b_imaginary),
                )
            first_real, first_imaginary = _load_element(data, index)
            for k in range(radix // 2 + 1):
                a_real, a_imaginary, b_real, b_imaginary = first_real, first_imaginary, zero, zero
                for q in range(1, radix // 2 + 1):
                    root_index = np.uint64(q * k % radix * root_step)
                    cosine, sine = twiddles[root_index, 0], twiddles[root_index, 1]
                    real, imaginary = _load_element(data, scratch + q)
                    a_real = multiply_add_lanes(real, cosine, a_real)
                    a_imaginary = multiply_add_lanes(imaginary, cosine, a_imaginary)
                    real, imaginary = _load_element(data, scratch + radix - q)
                    b_real = multiply_add_lanes(imaginary, -sine, b_real)
                    b_imaginary = multiply_add_lanes(real, sine, b_imaginary)
                _store_element(
                    data,
                    index + k * span,
                    add_lanes(a_real, b_real),
                    add_lanes(a_imaginary, b_imaginary),
                )
                if k:
                    _store_element(
                        data,
                        index + (radix - k) * span,
                        subtract_lanes(a_real, b_real),
                        subtract_lanes(a_imaginary, b_imaginary),
                    )


@kernel(python_callable=False, refcount=False)
def _compute_bin_power(data: Floats, twiddles: Floats, bin_index: int) -> Vector:
    """Separate the spectra of the even and the odd samples, and merge them."""
    length = len(twiddles) // 2
    a_real, a_imaginary = _load_element(data, bin_index if bin_index < length else 0)
    b_real, b_imaginary = _load_element(data, length - bin_index if bin_index else 0)
    odd_real, odd_imaginary = _rotate_element(
        add_lanes(a_imaginary, b_imaginary), subtract_lanes(b_real, a_real), twiddles, bin_index
    )
    real = add_lanes(add_lanes(a_real, b_real), odd_real)
    imaginary = add_lanes(subtract_lanes(a_imaginary, b_imaginary), odd_imaginary)
    power = multiply_add_lanes(real, real, multiply_lanes(imaginary, imaginary))
    return multiply_lanes(power, np.float32(1 / (4 * len(twiddles))))


@kernel
def _compute_powers(
    frames: Floats,
    radices: NDArray[np.int64],
    input_order: NDArray[np.int64],
    twiddles: Floats,
    bin_count: int,
) -> Floats:
    powers = np.empty((len(frames), bin_count), np.float32)
    data = np.empty((len(input_order) + _SCRATCH_ELEMENT_COUNT, 2, _LANE_COUNT), np.float32)
    lane_powers, zero = np.empty(_LANE_COUNT, np.float32), create_vector(np.float32(0), _LANE_COUNT)
    for start in range(0, len(frames), _LANE_COUNT):
        lane_count = min(_LANE_COUNT, len(frames) - start)
        for index in range(len(input_order)):
            _store_element(data, index, zero, zero)
            even_index = np.uint64(2 * input_order[index])
            for lane in range(lane_count):
                row = np.uint64(start + lane)
                data[index, 0, lane] = frames[row, even_index]
                data[index, 1, lane] = frames[row, even_index + np.uint64(1)]
        span = np.int64(1)  # a literal would compile a second specialisation
        for radix in radices:
            # A constant radix lets the compiler unroll the butterfly.
            if radix == 2:
                _apply_radix_2_pass(data, twiddles, span)
            elif radix == 3:
                _apply_odd_radix_pass(data, twiddles, span, 3)
            elif radix == 5:
                _apply_odd_radix_pass(data, twiddles, span, 5)
            else:
                _apply_odd_radix_pass(data, twiddles, span, 7)
            span *= radix
        for bin_index in range(bin_count):
            store_vector(lane_powers, 0, _compute_bin_power(data, twiddles, bin_index))
            for lane in range(lane_count):
                powers[np.uint64(start + lane), bin_index] = lane_powers[lane]
    return powers
