"""The recent levels and onsets that a capture process has reported."""

import time
from array import array

from planetree_rt.audio.messages import (
    LEVEL_INTERVAL_SECONDS,
    DetectedOnset,
    InputChannel,
    Levels,
    Progress,
)

_HISTORY_SECONDS = 5.0
_MAX_LEVEL_COUNT = round(_HISTORY_SECONDS / LEVEL_INTERVAL_SECONDS)
_INPUT_TIMEOUT_SECONDS = 0.6
_PEAK_DECAY_DB_PER_INTERVAL = 2.0
_MIN_LEVEL_DB = -120.0
_NO_LEVELS = Levels((), 0.0)


class InputHistory:
    """One thread appends, and any thread may read: the dictionaries are replaced, not mutated."""

    def __init__(self) -> None:
        self._levels: dict[InputChannel, Levels] = {}
        self._onsets: dict[int, list[DetectedOnset]] = {}
        self._features: dict[int, bytes] = {}  # of each job's latest hit

    def append_progress(self, progress: Progress) -> None:
        self._levels = {
            key: Levels((self.get_levels(key).levels_db + levels_db)[-_MAX_LEVEL_COUNT:], end_time)
            for key, (levels_db, end_time) in progress.levels.items()
        }
        min_time = time.perf_counter() - _HISTORY_SECONDS
        self._onsets = {
            job_id: [onset for onset in self.get_onsets(job_id) if onset.time > min_time] + onsets
            for job_id, onsets in progress.onsets.items()
        }
        self._features = {
            job_id: next(
                (onset.features for onset in reversed(onsets) if onset.hits),
                self._features.get(job_id, b""),
            )
            for job_id, onsets in progress.onsets.items()
        }

    def get_hit_features(self, job_id: int) -> list[float]:
        """Return the features of the job's latest hit, or an empty list."""
        return array("f", self._features.get(job_id, b"")).tolist()

    def get_levels(self, input_channel: InputChannel) -> Levels:
        return self._levels.get(input_channel, _NO_LEVELS)

    def get_onsets(self, job_id: int) -> list[DetectedOnset]:
        return self._onsets.get(job_id, [])

    def is_receiving(self, input_channel: InputChannel) -> bool:
        levels_db, end_time = self.get_levels(input_channel)
        return bool(levels_db) and time.perf_counter() - end_time < _INPUT_TIMEOUT_SECONDS

    def compute_peak_level(self, input_channel: InputChannel) -> float:
        """Return a level that decays slowly enough for a meter to show each hit."""
        if not self.is_receiving(input_channel):
            return _MIN_LEVEL_DB
        levels_db = reversed(self.get_levels(input_channel).levels_db)
        return max(
            (level - index * _PEAK_DECAY_DB_PER_INTERVAL for index, level in enumerate(levels_db)),
            default=_MIN_LEVEL_DB,
        )
