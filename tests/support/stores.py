"""Drives a model's store directly, as the server's services do on its disk thread."""

from contextlib import closing, contextmanager

import numpy as np

from planetree_rt.core.models.classifier import ClassifierModel
from planetree_rt.server.storage.example_rows import ExampleRows
from planetree_rt.server.storage.model_store import ModelStore
from planetree_rt.server.storage.schema import VECTOR_RECIPE
from planetree_rt.server.storage.show_directory import ShowDirectory


@contextmanager
def open_model_store(directory, name="m"):
    """Yield the opened store. Its `warnings` attribute lists what a terminal would show."""
    warnings = []
    with (
        closing(ShowDirectory(directory)) as show,
        closing(ModelStore(name, show, warnings.append, load_kernel=lambda kind: None)) as store,
    ):
        store.warnings = warnings
        if (path := directory / f"{name}.ptree").exists():
            store.load_file(path)
        store.files.open_examples()
        yield store


def extend_take(store, frames):
    store.extend_take([(ExampleRows(np.float32([frame])), VECTOR_RECIPE) for frame in frames])


def record_take(store, label, frames):
    store.begin_take("classifier", label)
    extend_take(store, frames)
    store.finish_take()


def train_store(store):
    """Install a one-leaf tree for the current examples, which needs no learner."""
    source = store.read_training_input()
    model = ClassifierModel.from_constant(0, source.examples, notes={"revision": source.revision})
    store.set_trained_model(model, source.revision, source.position, keep_previous=True)
    store.save_model()


def read_files(directory):
    """Return the content of each file except the lock, by name."""
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.name != ".lock"}
