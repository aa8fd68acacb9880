"""Recognition of hits in performances, compared with aubio (package `aubio-ledfx`).

The reference protocol trains on up to six isolated clips per class, and tests on other clips of the
same instruments, mixed as music. Cells are F-measures, as means of six seeds. "thresholded" is
"groove" at the suggested confidence threshold, and "speech" is hits above it per spoken word.
"reported" is the score that training prints. The baseline is aubio's default onset detector with
MFCC statistics and 3-NN. The beatbox kit has one to three training clips per class.
"from recordings" trains on the same clips, played as one overlapping sequence per class.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

from benchmarks.timing import measure_min_seconds, print_table
from planetree_rt.core.hit_detection import HitDetector
from planetree_trainer.sounds.material import read_sounds
from planetree_trainer.sounds.training import train_audio, train_audio_examples
from tests.support.shared import DATA_DIRECTORY, import_shared_module

SEEDS = range(6)
COLUMNS = ("isolated", "groove", "noisy", "pairs", "rolls", "thresholded", "speech")
TARGETS = ("0.97", "0.93", "0.92", "0.82", "0.92", "groove - 0.05", "at most 0.1", "groove ± 0.07")
BEATBOX_CLASSES = ("kick", "snare", "hihat", "tom", "crash")
STROKE_INTERVAL_SECONDS = 0.5
CHANNEL_COUNT, BLOCK_SIZE = 4, 128


def join_clips(directory, sample_rate):
    """Return a directory with one recording per class, in which each clip rings into the next."""
    (output_directory := directory.with_name("recordings")).mkdir()
    step = round(STROKE_INTERVAL_SECONDS * sample_rate)
    for class_directory in directory.iterdir():
        clips = [soundfile.read(path)[0] for path in sorted(class_directory.iterdir())]
        samples = np.zeros((len(clips) + 1) * step + max(map(len, clips)))
        for number, clip in enumerate(clips, 1):
            samples[number * step :][: len(clip)] += clip
        soundfile.write(output_directory / f"{class_directory.name}.wav", samples, sample_rate)
    return output_directory


def measure_accuracy(protocol, kit_directory):
    reported_scores = []

    def fit_planetree(directory):
        model = train_audio(directory)
        reported_scores.append(model.report.score)

        def detect_hits(samples):
            hits = model.detect_hits(samples, protocol.SAMPLE_RATE)
            return [(hit.time, hit.label, hit.confidence) for hit in hits]

        return detect_hits, model.report.suggested_confidence

    methods = {
        "**planetree**": fit_planetree,
        "from recordings": lambda path: fit_planetree(join_clips(path, protocol.SAMPLE_RATE)),
        "aubio": protocol.fit_baseline,
    }
    for method, fit in methods.items():
        reported_scores.clear()
        scores = protocol.evaluate_kit(kit_directory, SEEDS, fit)
        reported = f"{np.mean(reported_scores):.3f}" if reported_scores else ""
        yield method, *(f"{scores[name]:.3f}" for name in COLUMNS), reported


def write_kit(directory, kit, sample_rate):
    for label, clips in kit.items():
        (directory / label).mkdir(parents=True)
        for index, clip in enumerate(clips):
            soundfile.write(directory / label / f"{index}.wav", clip, sample_rate, "FLOAT")
    return directory


def read_beatbox_kit(sample_rate):
    def read_clip(path):
        samples, file_sample_rate = soundfile.read(path, always_2d=True)
        return resample_poly(samples.mean(axis=1), sample_rate, file_sample_rate)

    directory = DATA_DIRECTORY / "beatbox" / "hits"
    return {
        label: [read_clip(path) for path in sorted((directory / label).iterdir())]
        for label in BEATBOX_CLASSES
    }


def measure_costs(protocol, directory):
    rng, sample_rate = np.random.default_rng(0), protocol.SAMPLE_RATE
    training_kit, test_kit = protocol.split_kit(protocol.read_kit(DATA_DIRECTORY / "drumkit"), rng)
    examples = read_sounds(write_kit(directory, training_kit, sample_rate), say=lambda line: None)
    seconds = measure_min_seconds(lambda: train_audio_examples(examples, is_quick=True), 3)
    yield "First tree", f"{seconds:.2f} s", "1 s"
    seconds = measure_min_seconds(lambda: train_audio(directory), 1)
    yield "Reading, training and scoring", f"{seconds:.1f} s", "10 s"

    samples = np.float32(protocol.render_performance(test_kit, "groove", rng)[0])
    detector = HitDetector(train_audio(directory), sample_rate)
    start_seconds = time.process_time()
    for start in range(0, len(samples), BLOCK_SIZE):
        detector.process_block(samples[start : start + BLOCK_SIZE])
    load = CHANNEL_COUNT * (time.process_time() - start_seconds) / detector.time
    yield f"{CHANNEL_COUNT} channels in blocks of {BLOCK_SIZE}", f"{load:.1%} of a core", "10%"


def main():
    protocol = import_shared_module("evaluation", "hits")
    header, sample_rate = ("Method", *COLUMNS, "reported"), protocol.SAMPLE_RATE
    rows = [*measure_accuracy(protocol, DATA_DIRECTORY / "drumkit"), ("Target", *TARGETS)]
    print_table("Drum kit, 8 classes", header, rows)
    with tempfile.TemporaryDirectory() as directory:
        beatbox = write_kit(Path(directory, "beatbox"), read_beatbox_kit(sample_rate), sample_rate)
        print_table("Beatbox, 5 classes", header, measure_accuracy(protocol, beatbox))
        costs = measure_costs(protocol, Path(directory, "drums"))
        print_table("Cost for the drum kit", ("Task", "Measured", "Target"), costs)


if __name__ == "__main__":
    main()
