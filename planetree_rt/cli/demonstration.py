"""Implements `planetree demo`: synthesises a drum kit, trains on it and serves the model."""

import statistics
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile

from planetree_rt.audio.drums import KIT, RATE, mix, stroke
from planetree_rt.cli.demo_server import DemoServer, ReceivedHit
from planetree_rt.cli.printing import print_line, print_lines
from planetree_rt.cli.terminal import report_compilation, show_progress_bar
from planetree_trainer.sounds.training import train_audio

_STROKES_PER_DRUM = 12
_PATTERN = (
    *("kick", "hat", "snare", "hat", "kick", "kick", "snare", "clave"),
    *("kick", "hat", "snare", "hat", "tom", "tom", "snare", "kick"),
)
_FIRST_BEAT_SECONDS = 0.4
_BEAT_SECONDS = 0.2
_TAIL_SECONDS = 0.3  # from the last hit to the end of the recording
_GAIN_RANGE = (0.3, 1)  # linear, for each hit of the pattern
_NOISE_RMS = 2e-4  # -74 dBFS


class _HitResult(NamedTuple):
    beat_index: int
    is_correct: bool
    latency_seconds: float  # from the onset to the OSC message


def run_demo(directory: Path) -> None:
    """Run the demonstration, writing its temporary files to `directory`."""
    rng = np.random.default_rng(0)
    kit_directory, model_path = directory / "kit", directory / "kit.ptree"
    pattern_path = directory / "pattern.wav"
    print_line(f"1. Synthesising a kit: {_STROKES_PER_DRUM} strokes each of {', '.join(KIT)}.")
    _write_kit(kit_directory, rng)
    _write_pattern(pattern_path, rng)
    print_lines(["", "2. Training a model on performances rendered from those strokes."])
    with ExitStack() as exit_stack:
        with report_compilation(), show_progress_bar() as progress:
            train_audio([kit_directory], progress=progress, log=print_line).save(model_path)
        with report_compilation():
            print_lines(["", "3. Playing a new pattern through the server, in real time."])
            server = DemoServer(model_path, pattern_path, exit_stack)
        results: list[_HitResult] = []
        for hit in server.receive_hits():
            results.append(_report_hit(hit, results[-1].beat_index + 1 if results else 0))
    _print_conclusion(results)


def _write_kit(directory: Path, rng: np.random.Generator) -> None:
    for name, drum in KIT.items():
        (directory / name).mkdir(parents=True)
        for index in range(_STROKES_PER_DRUM):
            soundfile.write(directory / name / f"{index + 1}.wav", stroke(drum, rng), RATE)


def _write_pattern(path: Path, rng: np.random.Generator) -> None:
    """Write new strokes with random gains, over background noise."""
    hits = [
        (
            _FIRST_BEAT_SECONDS + index * _BEAT_SECONDS,
            rng.uniform(*_GAIN_RANGE) * stroke(KIT[name], rng),
        )
        for index, name in enumerate(_PATTERN)
    ]
    samples = mix(hits, hits[-1][0] + _TAIL_SECONDS)
    soundfile.write(path, samples + rng.normal(0, _NOISE_RMS, len(samples)), RATE)


def _report_hit(hit: ReceivedHit, next_beat_index: int) -> _HitResult:
    """Match `hit` to the beat nearest to its onset, and print the comparison."""
    elapsed_seconds = hit.arrival_seconds - _FIRST_BEAT_SECONDS
    beat_index = round((elapsed_seconds - hit.age_seconds) / _BEAT_SECONDS)
    beat_index = min(max(beat_index, 0), len(_PATTERN) - 1)
    if beat_index > next_beat_index and hit.label == _PATTERN[next_beat_index]:
        beat_index = next_beat_index  # a busy machine delivered the message late
    latency_seconds = elapsed_seconds - beat_index * _BEAT_SECONDS
    print_line(
        f"  played {_PATTERN[beat_index]:<6} detected {hit.label:<6} "
        f"confidence {hit.confidence:.2f}  velocity {hit.velocity:.2f}  "
        f"after {1000 * latency_seconds:4.1f} ms"
    )
    return _HitResult(beat_index, hit.label == _PATTERN[beat_index], latency_seconds)


def _print_conclusion(results: list[_HitResult]) -> None:
    correct_count = len({result.beat_index for result in results if result.is_correct})
    print_lines(["", f"{correct_count} of {len(_PATTERN)} hits were classified correctly."])
    if len(results) > correct_count:
        print_line(f"Hits reported in error: {len(results) - correct_count}.")
    if results:
        latency_ms = 1000 * statistics.median(result.latency_seconds for result in results)
        print_line(f"Median latency from a hit's onset to its OSC message: {latency_ms:.1f} ms.")
    print_line()
    print_line("To use your own sounds, put them in directories such as kit/kick/ and kit/snare/:")
    print_line("  planetree train kit/ -o kit.ptree")
    print_line("  planetree serve kit.ptree --audio default")
