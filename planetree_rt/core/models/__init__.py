"""The model interface and its kinds."""

# Importing a kind registers it with `Model.load`.
from planetree_rt.core.models import classifier as classifier
from planetree_rt.core.models import gesture as gesture
from planetree_rt.core.models import hit_model as hit_model
from planetree_rt.core.models import regression as regression
