"""The thread that owns all serving state, and its exchanges with the disk threads."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Protocol, Self

from planetree_rt.common.scheduling import raise_thread_priority
from planetree_rt.osc.codec import Argument
from planetree_rt.osc.peers import NO_PEER
from planetree_rt.server.engine.transport import Transport
from planetree_rt.server.messenger import ADDRESS_PREFIX, Messenger, format_error


class ReplySubject(Protocol):
    """The model that a request refers to."""

    @property
    def name(self) -> str: ...
    @property
    def listeners(self) -> list[int]: ...


@dataclass(frozen=True, slots=True)
class ReplySink:
    """The destination of one request's replies and errors: its sender and the model's listeners."""

    messenger: Messenger
    address: str = ADDRESS_PREFIX.rstrip("/")
    peer: int = NO_PEER
    subject: ReplySubject | None = None
    replies_to_sender: bool = True  # if False, the sender receives only errors

    @property
    def reply_peer(self) -> int:
        return self.peer if self.replies_to_sender else NO_PEER

    def replace_subject(self, subject: ReplySubject) -> Self:
        return replace(self, subject=subject)

    def send_reply(self, reply_name: str, *arguments: Argument) -> None:
        if self.subject is not None:
            peers = [self.reply_peer, *self.subject.listeners]
            self.messenger.send_reply(peers, self.subject.name, reply_name, *arguments)

    def send_error(self, error: Exception | str) -> None:
        listeners = self.subject.listeners if self.subject else self.messenger.targets
        text = error if isinstance(error, str) else format_error(error)
        self.messenger.send_error(self.peer, listeners, self.address, text)


@dataclass
class _DiskQueue:
    executor: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1, "disk"))
    # The last job, if it is a batch that has not started: its batch key and its items.
    open_batch: tuple[object, list[Any]] | None = None


class EventLoop:
    """Alternates between the engine and queued callbacks.

    Disk work with the same `key` runs on one thread, in submission order. The key is the model
    whose store the work uses, so that models do not delay each other, or None for the show.

    `call_soon`, `submit_to_disk` and `stop` are thread-safe.
    """

    def __init__(self, transport: Transport, messenger: Messenger) -> None:
        self._transport, self._default_sink = transport, ReplySink(messenger)
        self._callbacks: deque[Callable[[], object]] = deque()
        self._is_running = True
        self._disk_queues = defaultdict[object, _DiskQueue](_DiskQueue)
        self._disk_lock, self._pending_job_count = threading.Condition(), 0

    def run(self, handle_status: Callable[[int], None]) -> None:
        """Run until `stop`, passing each status that the engine returns to `handle_status`."""
        raise_thread_priority()
        while self._is_running:
            handle_status(self._transport.process_packets())
            self.run_callbacks()

    def stop(self) -> None:
        """Make `run` return after the callbacks that are already queued."""
        self.call_soon(setattr, self, "_is_running", False)

    def wait_for_disk(self) -> None:
        """Wait until every disk thread is idle, since a job may queue further jobs."""
        with self._disk_lock:
            self._disk_lock.wait_for(lambda: not self._pending_job_count)

    def close(self) -> None:
        self.wait_for_disk()
        for queue in list(self._disk_queues.values()):
            queue.executor.shutdown()

    def call_soon(self, callback: Callable[..., object], *arguments: Any) -> None:
        """Call `callback` on the loop's thread, between two messages."""
        self._callbacks.append(partial(callback, *arguments))
        self._transport.wake_up()

    def run_callbacks(self) -> None:
        for _ in range(len(self._callbacks)):
            try:
                self._callbacks.popleft()()
            except Exception as error:
                self._default_sink.send_error(error)

    def submit_to_disk[T, *Ts](
        self, work: Callable[[*Ts], T], *arguments: *Ts, key: object = None
    ) -> Future[T]:
        with self._disk_lock:
            queue = self._disk_queues[key]
            queue.open_batch = None
            return self._submit_job(queue, work, *arguments)

    def run_on_disk[T](
        self,
        work: Callable[[], T],
        on_result: Callable[[T], object],
        on_error: Callable[[Exception], object],
        key: object = None,
    ) -> None:
        """Run `work` on the disk thread, then one of the two callbacks on the loop's thread."""

        def run_job() -> None:  # a Future's callbacks could run out of submission order
            try:
                result = work()
            except Exception as error:
                self.call_soon(on_error, error)
            else:
                self.call_soon(on_result, result)

        self.submit_to_disk(run_job, key=key)

    def add_to_disk_batch[T](
        self, batch_key: object, work: Callable[[list[T]], None], item: T, key: object = None
    ) -> None:
        """Pass `item` to `work` on the disk thread.

        Consecutive queued items with the same `batch_key` share one call, and so one commit.
        """
        with self._disk_lock:
            queue = self._disk_queues[key]
            if queue.open_batch is None or queue.open_batch[0] is not batch_key:
                queue.open_batch = (batch_key, [])
                self._submit_job(queue, self._run_batch, queue, work, queue.open_batch[1])
            queue.open_batch[1].append(item)

    def _submit_job[T](
        self, queue: _DiskQueue, work: Callable[..., T], *arguments: object
    ) -> Future[T]:
        """The caller holds `_disk_lock`."""
        job = queue.executor.submit(work, *arguments)
        self._pending_job_count += 1
        job.add_done_callback(self._finish_job)
        return job

    def _finish_job(self, _: Future[Any]) -> None:
        with self._disk_lock:
            self._pending_job_count -= 1
            self._disk_lock.notify_all()

    def _run_batch[T](
        self, queue: _DiskQueue, work: Callable[[list[T]], None], items: list[T]
    ) -> None:
        with self._disk_lock:
            if queue.open_batch is not None and queue.open_batch[1] is items:
                queue.open_batch = None
        work(items)
