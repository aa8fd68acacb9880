"""Implements `planetree train`: reads the data, runs the pipeline, saves and prints the model."""

from dataclasses import dataclass
from pathlib import Path

from planetree_rt.cli.data_arguments import is_audio_data
from planetree_rt.cli.options import reject_options
from planetree_rt.cli.output_checks import check_model_output
from planetree_rt.cli.printing import print_line, print_lines, print_warning
from planetree_rt.cli.summary import format_class_table, format_headline, format_report
from planetree_rt.cli.terminal import show_progress_bar
from planetree_rt.common.errors import InputError
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.base import Model
from planetree_rt.formats.archive import MODEL_SUFFIX, read_notes
from planetree_trainer.feedback import describe_model_defects
from planetree_trainer.pipeline import TrainingOptions, train_scored_model
from planetree_trainer.readers.examples import concatenate_sources, read_examples
lazy from planetree_rt.core.features.clip_analysis import has_audio
lazy from planetree_trainer.sounds.material import read_sounds

_SCORE_REQUIREMENTS = {"regression": "three examples", "gesture": "two recordings of a gesture"}


@dataclass(frozen=True)
class TrainArguments:
    """The command's parameters, under the names that click gives them."""

    data: tuple[Path, ...]
    output: Path
    label: str | None
    target: tuple[str, ...]
    exclude: tuple[str, ...]
    gestures: bool
    max_depth: int | None
    seed: int
    force: bool
    separator: str | None
    time_limit: float
    triplet: bool
    tolerance: float
    abstain: bool
    clusters: int | None
    listen_ms: float | None
    continuous: bool
    mode: str | None
    threshold: float | None
    sensitivity: float | None
    min_interval: float | None

    def to_training_options(self) -> TrainingOptions:
        learner = next(
            (name for name in ("clusters", "separator", "triplet") if getattr(self, name)),
            "default",
        )
        return TrainingOptions(
            learner=learner,
            seed=self.seed,
            mode="continuous" if self.continuous else self.mode,
            listen_ms=self.listen_ms,
            threshold_db=self.threshold,
            sensitivity=self.sensitivity,
            min_interval_ms=self.min_interval,
            max_depth=self.max_depth,
            tolerance=self.tolerance,
            abstain=self.abstain,
            separator_kind=self.separator,
            time_limit=self.time_limit,
            cluster_count=self.clusters or TrainingOptions.cluster_count,
        )


def run_training(arguments: TrainArguments) -> bool:
    """Return whether a model was trained and saved."""
    check_model_output(arguments.output, arguments.force)
    if not arguments.force and _is_output_also_input(arguments):
        _require_lossless_retraining(arguments)
    options = arguments.to_training_options()
    is_audio = is_audio_data([path for path in arguments.data if not _is_model_path(path)])
    examples = _read_audio(arguments, options) if is_audio else _read_vectors(arguments)
    with show_progress_bar() as progress:
        model = train_scored_model(examples, options, progress, print_line).model
    if model is None:
        return False
    _save_model(model, arguments)
    _print_result(model, arguments.output, options)
    return True


def _read_vectors(arguments: TrainArguments) -> Examples:
    examples = read_examples(
        arguments.data,
        arguments.label,
        labelled=not arguments.clusters,
        say=print_warning,
        targets=arguments.target,
        exclude=arguments.exclude,
        gestures=arguments.gestures,
        log=print_line,
    )
    if (kind := examples.recipe["kind"]) != "audio":
        names = ["listen_ms", "continuous", "mode", "threshold", "min_interval"]
        reject_options(vars(arguments), names, f"audio, but {arguments.data[0]} contains none")
        if kind != "gesture":
            reject_options(vars(arguments), ["sensitivity"], "audio and gestures")
    return examples


def _read_audio(arguments: TrainArguments, options: TrainingOptions) -> Examples:
    names = ["label", "target", "exclude", "gestures"]
    reject_options(vars(arguments), names, "tables, not to audio")
    sources = [(path, read_examples(path)) for path in arguments.data if _is_model_path(path)]
    for path, examples in sources:
        if not has_audio(examples):
            raise InputError(
                f"{path}: contains no recordings, but other DATA arguments contain audio. Pass "
                "only one kind."
            )
    audio_paths = [path for path in arguments.data if not _is_model_path(path)]
    with show_progress_bar() as progress:
        sounds = read_sounds(
            audio_paths,
            options.listen_ms,
            say=print_line,
            progress=progress,
            mode=options.mode or (sources[0][1].recipe["mode"] if sources else None),
            settings=options.settings,
        )
    return concatenate_sources([*sources, (audio_paths[0], sounds)]) if sources else sounds


def _is_model_path(path: Path) -> bool:
    return path.suffix.lower() == MODEL_SUFFIX


def _is_output_also_input(arguments: TrainArguments) -> bool:
    output = arguments.output
    return output.exists() and any(
        path.exists() and output.samefile(path) for path in arguments.data
    )


def _require_lossless_retraining(arguments: TrainArguments) -> None:
    """Refuse options that would drop part of the examples of a model that is trained in place."""
    options = [name for name in ("exclude", "target", "label") if getattr(arguments, name)]
    if arguments.clusters and read_notes(arguments.output).get("learner") != "clusters":
        options.append("clusters")
    if options:
        raise InputError(
            f"{arguments.output}: --{options[0]} would discard labels or values, of which this "
            "may be the only copy. Choose another output name, or add --force."
        )


def _save_model(model: Model, arguments: TrainArguments) -> None:
    output = arguments.output
    check_model_output(output, arguments.force)  # a server may have written it during training
    if _is_output_also_input(arguments) and read_notes(output).get("taught_live"):
        model = model.replace_fields(notes={**model.notes, "taught_live": True})
    model.save(output)


def _print_result(model: Model, path: Path, options: TrainingOptions) -> None:
    print_lines([format_headline(path, model), *format_class_table(model), *format_report(model)])
    if options.learner == "clusters":
        return
    for defect in describe_model_defects(model):
        print_warning(defect)
    if warning := _format_class_warning(model):
        print_warning(warning)
    if model.report is None:
        requirements = _SCORE_REQUIREMENTS.get(model.kind, "two classes with several examples each")
        if options.learner == "separator":
            requirements += ", and time to repeat the search on each fold (see --time-limit)"
        print_lines(["", f"No held-out score: cross-validation requires {requirements}."])


def _format_class_warning(model: Model) -> str | None:
    """Return a warning if the class sizes suggest that the labels came from the wrong source."""
    counts = [each.example_count for each in model.get_summary().classes if each.example_count]
    if len(counts) == 1 and model.kind == "classifier":
        cause = "There is only one class, so every input gets the same label."
    elif len(counts) > 2 and max(counts) == 1:
        cause = "Every class has only one example."
    else:
        return None
    if model.recipe["kind"] == "audio":
        return f"{cause} If that is wrong, pass the directory that has one subdirectory per class."
    return f"{cause} If that is wrong, select the label column with --label."
