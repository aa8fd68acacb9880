"""Draws the audio inputs' levels and the last hits on the terminal."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Protocol

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.text import Text

from planetree_rt.common.text import escape_unprintable
lazy from planetree_rt.server.adapters.audio_status import InputLevel
lazy from planetree_rt.server.snapshots import InferenceResult

_BAR_WIDTH = 30  # characters
_RANGE_DB = 72
_CLIPPING_WARNING_DBFS = -6
_REFRESH_RATE_HZ = 10
_MAX_HIT_COUNT = 5

type NamedHit = tuple[str, InferenceResult]  # the model's name and its result


class LevelSource(Protocol):
    @property
    def overflow_count(self) -> int: ...
    def get_input_levels(self) -> list[InputLevel]: ...


@contextmanager
def show_level_meter(
    source: LevelSource, poll_hits: Callable[[], Iterable[NamedHit]]
) -> Iterator[None]:
    """If stderr is a terminal, draw there from another thread. `poll_hits` returns new hits."""
    if not sys.stderr.isatty():
        yield
        return
    hits: deque[NamedHit] = deque(maxlen=_MAX_HIT_COUNT)

    def render_frame() -> Text:
        hits.extend(poll_hits())
        return _render_meter(source.get_input_levels(), source.overflow_count, list(hits))

    with Live(
        console=Console(stderr=True),
        get_renderable=render_frame,
        refresh_per_second=_REFRESH_RATE_HZ,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    ):
        yield


def _render_meter(levels: list[InputLevel], overflow_count: int, hits: list[NamedHit]) -> Text:
    lines = list(map(_render_level, levels))
    if overflow_count:
        lines.append(Text(f"overflows: {overflow_count}"))
    for index, (model_name, hit) in enumerate(reversed(hits)):
        line = (
            f"{model_name}: {hit.label:<16} confidence {hit.confidence:4.0%} "
            f"{hit.loudness:4.0f} dB  velocity {hit.velocity:.2f}"
        )
        lines.append(Text(escape_unprintable(line), "dim" if index else "bold"))
    return Text("\n", no_wrap=True).join(lines)


def _render_level(level: InputLevel) -> Text:
    filled_width = round(_BAR_WIDTH * min(1, max(0, 1 + level.level_dbfs / _RANGE_DB)))
    return Text.assemble(
        "input ",
        ("#" * filled_width, "red" if level.level_dbfs > _CLIPPING_WARNING_DBFS else "green"),
        ("." * (_BAR_WIDTH - filled_width), "dim"),
        f" {level.level_dbfs:4.0f} dB  {escape_unprintable(', '.join(level.model_names))}",
    )
