"""Runs the playground's exact solvers in a child process, so that they never block live frames."""

import asyncio
from typing import Any

from planetree_rt.common.errors import InputError
from planetree_rt.common.processes import ChildProcess
from planetree_rt.common.text import format_count
from planetree_rt.core.examples import Examples
from planetree_rt.core.models.base import Model
from planetree_rt.plots.cells import UNIT_SQUARE
from planetree_rt.plots.scene import build_scene
from planetree_rt.web.json_values import JsonObject
from planetree_rt.web.rpc import RpcClient, serve_calls
from planetree_rt.web.scene_payloads import encode_scene
from planetree_trainer.separators.kinds import KIND_BY_NAME
lazy from planetree_trainer.separators.result import Separation
lazy from planetree_trainer.separators.separate import separate_examples

PLAYGROUND_LABELS = ("A", "B", "C", "D")
MAX_POINTS = 2000
TIME_LIMIT_SECONDS = 3.0
_VERDICTS = {True: "Separated", False: "Impossible", None: "Timed out"}


class PlaygroundSolver:
    def __init__(self) -> None:
        self._child: ChildProcess | None = None
        self._lock = asyncio.Lock()

    async def solve_problem(self, problem: Any) -> tuple[JsonObject, Model | None]:
        """Return the response to /solve, and the model if one was found.

        `problem` is unvalidated JSON, with the keys `points`, `classes` and `kind`.
        """
        try:
            points, classes, kind = problem["points"], problem["classes"], str(problem["kind"])
            examples = Examples(points, classes, PLAYGROUND_LABELS)
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"The playground request is invalid ({error}). Reload the page."
            ) from None
        if len(examples) > MAX_POINTS or examples.dimensions != 2:
            raise InputError(
                f"The playground accepts up to {MAX_POINTS:,} points of 2 dimensions. Remove some."
            )
        async with self._lock:
            self._child = self._child or ChildProcess(serve_calls, _run_solver)
            client = RpcClient(self._child.connection)
            try:
                return await asyncio.to_thread(client.call_remote, examples, kind)
            except EOFError, OSError:
                self._child.stop()
                self._child = None
                raise InputError("The solver process exited. Edit a point to retry.") from None


def _run_solver(examples: Examples, kind: str) -> tuple[JsonObject, Model | None]:
    result = separate_examples(examples, kind, TIME_LIMIT_SECONDS)
    solution = {
        "verdict": _VERDICTS[result.found],
        "explanation": _explain_result(result, examples),
        "scene": result.model and encode_scene(build_scene(result.model, bounds=UNIT_SQUARE)),
        "witness": [] if result.witness is None else list(map(int, result.witness)),
    }
    return solution, result.model


def _explain_result(result: Separation, examples: Examples) -> str:
    """Return the outcome, with a remedy that the playground's own controls offer."""
    kind = KIND_BY_NAME[result.kind]
    if result.found:
        size_clause = (
            f" with {format_count(result.size, kind.unit)}" if result.size and kind.unit else ""
        )
        optimality = " That is proved to be the minimum." if result.optimal else ""
        return f"One {kind.noun}{size_clause} separates all {len(examples):,} points.{optimality}"
    if result.found is None:
        return (
            f"No {kind.noun} was found in {TIME_LIMIT_SECONDS:g} seconds, but one may exist. "
            "Remove some points, or choose another separator."
        )
    if (class_count := sum(examples.counts > 0)) > kind.max_labels:
        return (
            f"One {kind.noun} separates at most {kind.max_labels} classes, and there are "
            f"{class_count}. Choose another separator, such as min-levels."
        )
    alternative = f", or choose {kind.alternative}" if kind.alternative else ""
    return f"No {kind.noun} separates the circled points. Click one to remove it{alternative}."
