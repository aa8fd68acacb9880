"""Model training: file readers, learners, exact separators and teaching sets."""

lazy from planetree_trainer.estimators import (
    PlaneTreeClassifier,
    PlaneTreeRegressor,
    TripletTreeClassifier,
)
lazy from planetree_trainer.gestures.api import train_gestures
lazy from planetree_trainer.readers.examples import read_examples
lazy from planetree_trainer.separators.separate import separate
lazy from planetree_trainer.sounds.training import train_audio
lazy from planetree_trainer.teaching.sets import teaching_set

__all__ = [
    "PlaneTreeClassifier",
    "PlaneTreeRegressor",
    "TripletTreeClassifier",
    "read_examples",
    "separate",
    "teaching_set",
    "train_audio",
    "train_gestures",
]
