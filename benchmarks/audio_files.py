"""Audio files: accuracy, onset detection, speed and memory, on default settings.

Run one section with `python -m benchmarks.audio_files words|beatbox|onsets|files`.

- words: `planetree train` on takes 0 to 9 of the spoken digits, and `planetree classify` on takes
  10 to 19, also resampled and attenuated. A clip is correct only if it gives exactly one row, with
  its digit.
- beatbox: stratified 5-fold cross-validation of the default learner, repeated with 5 seeds. The
  baseline is a standardised 1-NN on librosa's MFCC mean and standard deviation, on the same folds.
- onsets: F-measure within 50 ms, on sequences with known onset times. The baseline is librosa's
  offline detector, which is not causal.
- files: best of three, including decoding. The baseline is librosa's onsets and MFCCs at the file's
  sample rate. Commands are timed once, including start-up; memory is the peak resident size.
"""

import csv
import io
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import soundfile
import soxr
lazy import librosa
lazy from sklearn.model_selection import StratifiedKFold
lazy from sklearn.neighbors import KNeighborsClassifier
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import StandardScaler

from benchmarks.resources import measure_command
from benchmarks.timing import measure_min_seconds, print_table
from planetree_rt.audio.drums import KIT, RATE
from planetree_rt.core.features.files import sounds_in_file
from planetree_rt.core.features.recipe import Recipe
from planetree_trainer.learners.learn import learn
from planetree_trainer.sounds.material import read_sounds
from planetree_trainer.sounds.window import choose_window
from tests.support import audio
from tests.support.command import PLANETREE_COMMAND, run_planetree
from tests.support.shared import DATA_DIRECTORY

BEATBOX_DIRECTORY = DATA_DIRECTORY / "beatbox" / "hits"
DRUM_LABELS = ("kick", "snare", "hihat", "tom", "crash")
DIGITS_SAMPLE_RATE = 8000
SAMPLES_PER_MS = RATE / 1000


def benchmark_words(directory):
    clips = sorted((DATA_DIRECTORY / "digits").glob("*/*.wav"))
    test_clips = [clip for clip in clips if int(clip.stem.split("_")[-1]) >= 10]
    model_path = directory / "digits.ptree"

    def copy_clips(paths, subdirectory, sample_rate=DIGITS_SAMPLE_RATE, gain=1.0):
        for path in paths:
            output_path = directory / subdirectory / path.parent.name / path.name
            output_path.parent.mkdir(parents=True, exist_ok=True)
            samples = soxr.resample(soundfile.read(path)[0], DIGITS_SAMPLE_RATE, sample_rate)
            soundfile.write(output_path, gain * samples, sample_rate, "FLOAT")
        return sorted((directory / subdirectory).glob("*/*.wav"))

    def measure_accuracy(paths):
        output = run_planetree("classify", model_path, *paths).stdout
        labels_by_file = {}
        for row in csv.DictReader(io.StringIO(output)):
            labels_by_file.setdefault(Path(row["file"]).name, []).append(row["label"])
        is_correct = [labels_by_file.get(path.name) == [path.parent.name] for path in paths]
        return f"{np.mean(is_correct):.1%}"

    copy_clips(set(clips) - set(test_clips), "training")
    run_planetree("train", directory / "training", "-o", model_path)
    resampled_clips = copy_clips(test_clips, "resampled", sample_rate=44100)
    attenuated_clips = copy_clips(test_clips, "attenuated", gain=0.25)
    rows = [
        ("as recorded, at 8 kHz", measure_accuracy(test_clips), "97.0%", "98.5%"),
        ("at 44.1 kHz", measure_accuracy(resampled_clips), "", ""),
        ("attenuated by 12 dB", measure_accuracy(attenuated_clips), "", ""),
    ]
    print_table("Spoken digits", ["test clips", "planetree", "MFCC and 1-NN", "target"], rows)


def compute_baseline_features(path, window_samples):
    samples = audio.read_from_onset(path)[: window_samples or None]
    mfccs = librosa.feature.mfcc(y=samples, sr=RATE, n_mfcc=13, n_mels=40, n_fft=256, hop_length=64)
    return np.concatenate([mfccs.mean(axis=1), mfccs.std(axis=1)])


def cross_validate(examples, baseline_features, rows):
    """Return the formatted accuracies of planetree and the baseline on `rows` of `examples`."""
    classes, is_correct = examples.classes, []
    for seed in range(5):
        folds = StratifiedKFold(5, shuffle=True, random_state=seed).split(rows, classes[rows])
        for training_indices, test_indices in folds:
            training_rows, test_rows = rows[training_indices], rows[test_indices]
            model = learn(examples.select_rows(training_rows))
            baseline = make_pipeline(StandardScaler(), KNeighborsClassifier(1))
            baseline.fit(baseline_features[training_rows], classes[training_rows])
            expected_labels = np.array(examples.labels)[classes[test_rows]]
            is_correct += zip(
                model.predict(examples.points[test_rows]) == expected_labels,
                baseline.predict(baseline_features[test_rows]) == classes[test_rows],
                strict=True,
            )
    return [f"{accuracy:.1%}" for accuracy in np.mean(is_correct, axis=0)]


def benchmark_beatbox(directory):
    def measure_window(window_samples):
        """A window of 0 samples is the whole sound."""
        window_ms = window_samples / SAMPLES_PER_MS
        examples = read_sounds([BEATBOX_DIRECTORY], listen_ms=window_ms)
        paths = [BEATBOX_DIRECTORY / name for name in examples.names]
        features = np.array([compute_baseline_features(path, window_samples) for path in paths])
        is_drum = np.isin(np.array(examples.labels)[examples.classes], DRUM_LABELS)
        return (
            f"{window_ms:.1f} ms" if window_samples else "whole",
            *cross_validate(examples, features, np.arange(len(features))),
            *cross_validate(examples, features, np.flatnonzero(is_drum)),
        )

    print_table(
        "Beatbox hits (target: above the baseline)",
        ["window", "9 classes", "baseline", "5 drums", "baseline"],
        map(measure_window, (256, 512, 1024, 0)),
    )


def benchmark_onsets(directory):
    drums, drums_with_cymbals = audio.synthesise_hits(), audio.synthesise_hits(True)
    beatbox_drums = audio.read_beatbox_hits()
    all_beatbox = audio.read_beatbox_hits(
        [path.name for path in sorted(BEATBOX_DIRECTORY.iterdir())]
    )
    room_options = {"noise_db": -50, "reverb": 0.6}
    cases = {
        "drums": (drums, {}),
        "drums, 24 dB range": (drums, {"range_db": 24}),
        "drums over decaying cymbals": (drums_with_cymbals, {"range_db": 12}),
        "the same, with room noise and reverberation": (
            drums_with_cymbals,
            {"range_db": 12, **room_options},
        ),
        "beatbox drums, overlapping": (beatbox_drums, {"gaps": (0.25, 0.375, 0.5)}),
        "beatbox drums, 18 dB range, with room noise and reverberation": (
            beatbox_drums,
            {"gaps": (0.2, 0.25, 0.5), "range_db": 18, "one_voice": True, **room_options},
        ),
        "all beatbox sounds, including scratches": (
            all_beatbox,
            {"gaps": (0.25, 0.375, 0.5), "one_voice": True},
        ),
    }

    def detect_onsets(samples):
        """Return the onset times from planetree and from librosa."""
        path = audio.write_audio(directory / "sequence.wav", samples, subtype="FLOAT")
        times = [sound.time for sound in sounds_in_file(path, Recipe().to_dict())]
        return times, librosa.onset.onset_detect(y=samples, sr=RATE, units="time")

    def measure_cases():
        for name, (sounds, options) in cases.items():
            samples, expected_times = audio.synthesise_groove(sounds, 300, seed=7, **options)
            scores = [
                audio.compute_f_measure(times, expected_times) for times in detect_onsets(samples)
            ]
            yield name, *(f"{score:.3f}" for score in scores), 0.95
        for exponent, colour in enumerate(["white", "pink", "brown"]):
            hit_counts = map(len, detect_onsets(0.03 * audio.generate_noise(60, exponent, seed=7)))
            yield f"hits in a minute of {colour} noise", *hit_counts, 0

    print_table("Onsets", ["recording", "planetree", "librosa, offline", "target"], measure_cases())


def analyse_with_librosa(path):
    samples, sample_rate = librosa.load(path, sr=None)
    librosa.onset.onset_detect(y=samples, sr=sample_rate)
    librosa.feature.mfcc(y=samples, sr=sample_rate, n_mfcc=13)


def benchmark_files(directory):
    one_minute = audio.synthesise_groove(audio.synthesise_hits(True), 250)[0][: 60 * RATE]
    model_path = directory / "kit.ptree"
    examples = choose_window(read_sounds([audio.write_kit(directory / "kit", KIT)]))
    learn(examples).save(model_path)

    def measure_analysis(duration_seconds, sample_rate):
        samples = one_minute[: duration_seconds * RATE]
        path = audio.write_audio(directory / "speed.wav", samples, sample_rate)
        seconds = measure_min_seconds(lambda: list(sounds_in_file(path, examples.recipe)), 3)
        baseline_seconds = measure_min_seconds(lambda: analyse_with_librosa(path), 3)
        return (
            f"{duration_seconds} s at {sample_rate:,} Hz",
            f"{1000 * seconds:.1f} ms",
            f"{1000 * baseline_seconds:.1f} ms",
            f"{baseline_seconds / seconds:.1f}x",
        )

    def measure_classify_command(duration_minutes):
        audio_path = directory / "long.wav"
        with soundfile.SoundFile(audio_path, "w", RATE, 1) as file:
            for _ in range(duration_minutes):
                file.write(one_minute / 2)
        seconds, peak_mb = measure_command([*PLANETREE_COMMAND, "classify", model_path, audio_path])
        return f"{duration_minutes} min", f"{seconds:.1f} s", f"{int(peak_mb)} MB"

    print_table(
        "File analysis",
        ["recording", "planetree", "librosa", "speed-up (target: 2x)"],
        (measure_analysis(*case) for case in [(2, RATE), (60, RATE), (60, 44100), (60, 22050)]),
    )
    print_table(
        "planetree classify",
        ["recording", "time", "peak memory (target: constant)"],
        map(measure_classify_command, (1, 10, 60)),
    )


SECTIONS = {
    "words": benchmark_words,
    "beatbox": benchmark_beatbox,
    "onsets": benchmark_onsets,
    "files": benchmark_files,
}


def main():
    warnings.simplefilter("ignore", UserWarning)  # baselines warn of small classes and short clips
    for name, run_section in SECTIONS.items():
        if name in (sys.argv[1:] or SECTIONS):
            with tempfile.TemporaryDirectory() as directory:
                run_section(Path(directory))


if __name__ == "__main__":
    main()
