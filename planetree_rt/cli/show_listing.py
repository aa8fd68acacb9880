"""Describes the models and takes of a show directory."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from planetree_rt.common.errors import InputError
from planetree_rt.common.text import format_count
from planetree_rt.server.storage.schema import Layout
from planetree_rt.server.storage.show_reading import (
    StoredModel,
    list_model_names,
    read_stored_model,
)


def format_show_listing(directory: Path) -> list[str]:
    """Return lines about each model. An unreadable model gets its error message instead."""
    lines = []
    for name in list_model_names(directory):
        try:
            with closing(read_stored_model(directory, name)) as stored:
                lines += [*_format_model(name, stored), ""]
        except InputError as error:
            lines += [f"{name}: {error}", ""]
    return lines[:-1]


def _format_model(name: str, stored: StoredModel) -> Iterator[str]:
    store, model = stored.store, stored.model
    if stored.is_deleted:
        yield f"{name}: deleted; `undo` restores it"
        return
    takes, parts = store.list_takes(), []
    if layout := store.read_layout() or (model and Layout.from_examples(model.examples)):
        inputs = "sounds" if layout.has_sounds else format_count(layout.shape[-1], "input")
        parts += [layout.kind, inputs]
        parts += [format_count(layout.output_count, "output")] if layout.output_count else []
    parts += [format_count(len(takes), "take"), format_count(store.example_count, "example")]
    state = "changed since its training" if stored.needs_training else "trained"
    yield f"{name}: {', '.join(parts)}; {state if model else 'no tree yet'}"
    if stored.ignored_path is not None:
        yield f"  {stored.ignored_path.name} has other examples, and is renamed when next served."
    if takes:
        yield f"  {'Take':>6}  {'Examples':>8}  Label"
    for take in takes:
        audio_note = " (with audio)" if take.has_audio else ""
        yield f"  {take.id:>6}  {take.example_count:>8}  {take.label or '-'}{audio_note}"
