"""Runs jobs in a persistent worker process, so that training shares no lock with the replies."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from planetree_rt.common.errors import InputError
from planetree_rt.common.processes import ChildProcess
from planetree_rt.server.services.trainer_worker import (
    INTERRUPT,
    JobStatus,
    run_worker,
    warm_up_kernels,
)

_MIN_RESTART_DELAY_SECONDS, _MAX_RESTART_DELAY_SECONDS = 0.5, 60.0
_LIVENESS_POLL_SECONDS = 1.0
_RESULT_POLL_SECONDS = 0.1  # bounds the delay of `on_compile`


@dataclass(eq=False)
class Job:
    """A call of `function(progress, *arguments)` in the worker, which imports it by name."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    on_result: Callable[[Any], object]  # gets the result or an InputError, on the client's thread
    model_name: str = ""
    is_preemptible: bool = False  # other jobs interrupt it, and it restarts after them
    is_cancelled: bool = False

    @property
    def priority(self) -> int:
        """A job interrupts any with a lower value. Warm-up jobs have the lowest."""
        return 0 if self.function is warm_up_kernels else 1 if self.is_preemptible else 2


class TrainerClient:
    """Thread-safe. The worker loads its kernels in the background, and is replaced if it exits."""

    def __init__(self, on_compile: Callable[[], object]) -> None:
        """`on_compile` is called if a job that is not preemptible has to wait for compilation."""
        self._on_compile = on_compile
        self._queued_jobs = [self._create_warm_up_job()]
        self._warm_up_kinds = {"classifier"}  # requested from the current worker
        self._active_job: Job | None = None
        self._condition = threading.Condition()
        self._is_closed = self._is_compiling = self._can_interrupt = False
        self._restart_delay_seconds = 0.0
        self._worker = ChildProcess(run_worker)
        self._thread = threading.Thread(target=self._run_jobs, name="trainer", daemon=True)
        self._thread.start()

    def submit_job(self, job: Job) -> None:
        with self._condition:
            self._queued_jobs.append(job)
            self._interrupt_if_superseded()
            self._condition.notify()

    def request_warm_up(self, kind: str) -> None:
        """Have the worker load the kernels for `kind` when it is idle, unless it already has."""
        with self._condition:
            if kind not in self._warm_up_kinds:
                self._warm_up_kinds.add(kind)
                # A real job would report the same error.
                self.submit_job(Job(warm_up_kernels, (kind,), lambda _: None, is_preemptible=True))

    def cancel_jobs(self, model_name: str, function: Callable[..., Any]) -> None:
        """Cancel the matching jobs without calling their `on_result`."""
        with self._condition:
            for job in (*self._queued_jobs, self._active_job):
                if job is not None and (job.model_name, job.function) == (model_name, function):
                    job.is_cancelled = True
            self._interrupt_if_superseded()

    def close(self) -> None:
        with self._condition:
            self._is_closed = True
            self._worker.process.kill()
            self._condition.notify()
        self._thread.join()
        self._worker.stop()

    def _interrupt_if_superseded(self) -> None:
        """Interrupt the active job if it is cancelled or outranked. The caller holds the lock."""
        job = self._active_job
        if job is None or not self._can_interrupt:
            return
        if job.is_cancelled or any(other.priority > job.priority for other in self._queued_jobs):
            self._can_interrupt = False
            with suppress(OSError):  # `_run_jobs` handles a worker that has exited
                self._worker.connection.send(INTERRUPT)

    def _create_warm_up_job(self) -> Job:
        return Job(warm_up_kernels, (), self._handle_warm_up, is_preemptible=True)

    def _handle_warm_up(self, error: InputError | None) -> None:
        """If the worker cannot start, fail the queued jobs and restart with exponential backoff."""
        if error is None:
            self._restart_delay_seconds = 0.0
            return
        delay_seconds = 2 * self._restart_delay_seconds + _MIN_RESTART_DELAY_SECONDS
        self._restart_delay_seconds = min(delay_seconds, _MAX_RESTART_DELAY_SECONDS)
        with self._condition:
            failed_jobs, self._queued_jobs = self._queued_jobs, []
        for job in failed_jobs:
            job.on_result(error)

    def _run_jobs(self) -> None:
        while (job := self._wait_for_job()) is not None:
            try:
                status, result = self._execute_job(job)
            except EOFError, OSError:
                self._worker.stop()
                status = JobStatus.DONE
                result = InputError("the training process was killed. Send the command again.")
            with self._condition:
                self._can_interrupt = False
            if job.is_cancelled or self._is_closed:
                continue
            if status is JobStatus.INTERRUPTED:
                self.submit_job(job)
            else:
                self._is_compiling = False
                job.on_result(result)

    def _wait_for_job(self) -> Job | None:
        """Return the next job, or None once the client is closed."""
        with self._condition:
            while not self._is_closed:
                self._queued_jobs = [job for job in self._queued_jobs if not job.is_cancelled]
                if not self._worker.process.is_alive():
                    self._condition.wait(0 if self._queued_jobs else self._restart_delay_seconds)
                    if not self._is_closed:
                        self._worker = ChildProcess(run_worker)
                        self._warm_up_kinds = {"classifier"}
                        self._active_job = self._create_warm_up_job()
                        return self._active_job
                elif self._queued_jobs:
                    self._active_job = max(self._queued_jobs, key=lambda job: job.priority)
                    self._queued_jobs.remove(self._active_job)
                    return self._active_job
                else:
                    self._condition.wait(_LIVENESS_POLL_SECONDS)
        return None

    def _execute_job(self, job: Job) -> tuple[JobStatus, Any]:
        connection = self._worker.connection
        connection.send((job.function, job.arguments))
        with self._condition:  # only now may another thread write to the connection
            self._can_interrupt = True
            self._interrupt_if_superseded()
        while True:
            if self._worker.poll(_RESULT_POLL_SECONDS):
                status, result = connection.recv()
                if status is not JobStatus.COMPILING:
                    return status, result
                self._is_compiling = True
            if self._is_compiling and self._has_urgent_job(job):
                self._is_compiling = False
                self._on_compile()

    def _has_urgent_job(self, active_job: Job) -> bool:
        with self._condition:
            return any(not job.is_preemptible for job in (active_job, *self._queued_jobs))
