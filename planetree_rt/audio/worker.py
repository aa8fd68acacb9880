"""The capture process: it reads the input, and runs one detector per model."""

import gc
import itertools
import socket
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import Empty, SimpleQueue

from planetree_rt.audio.devices import rescan_devices
from planetree_rt.audio.inputs import (
    AudioBlock,
    AudioInput,
    Event,
    FileInput,
    ScsynthReader,
    open_input,
)
from planetree_rt.audio.jobs import DetectionJob
from planetree_rt.audio.messages import (
    Barrier,
    ConfigureJob,
    EndOfInput,
    InputChannel,
    InputGap,
    InputOpened,
    Levels,
    Notice,
    OpenFailed,
    Progress,
    Quit,
    RemoveJob,
    SetModel,
    StartCapture,
    StartRecording,
    StopRecording,
)
from planetree_rt.audio.model_loading import ModelLoader
from planetree_rt.audio.scsynth_source import ScsynthAddress
from planetree_rt.audio.streams import InputStream, load_level_kernels
from planetree_rt.common.errors import InputError
from planetree_rt.common.scheduling import raise_thread_priority

_REPORT_INTERVAL_SECONDS = 0.04
_REOPEN_INTERVAL_SECONDS = 0.5
_GIL_SWITCH_SECONDS = 0.0002  # loading a model must not delay the audio callback


def run_capture(
    connection: Connection,
    output_socket: socket.socket,
    source: str | None,
    channel: int | None,
    retry_open: bool,
) -> None:
    """Run until Quit or disconnection. With `retry_open`, wait for `source` to be available.

    The level of `channel` is reported even if no job uses it.
    """
    events: SimpleQueue[Event] = SimpleQueue()
    for attempt in itertools.count():
        try:
            if attempt:
                time.sleep(_REOPEN_INTERVAL_SECONDS)
                rescan_devices()
            audio_input = open_input(source, channel, events)
            break
        except InputError as error:
            connection.send(OpenFailed(str(error)))
            if not retry_open:
                return
    worker = _CaptureWorker(connection, output_socket, audio_input, channel, events)
    loader = ModelLoader(audio_input.sample_rate, events)
    load_level_kernels()
    gc.freeze()
    sys.setswitchinterval(_GIL_SWITCH_SECONDS)
    arguments = (connection, events, loader)
    threading.Thread(target=_forward_commands, args=arguments, daemon=True).start()
    is_file = isinstance(audio_input, FileInput)
    connection.send(InputOpened(audio_input.name, is_file, audio_input.channel_count))
    raise_thread_priority()
    worker.process_events()


def _forward_commands(
    connection: Connection, events: SimpleQueue[Event], loader: ModelLoader
) -> None:
    """Queue commands with the audio blocks, so that each applies at its position in the stream."""
    with suppress(EOFError, OSError):
        while True:
            if isinstance(command := connection.recv(), SetModel | StartCapture | Barrier):
                loader.submit_command(command)
            else:
                events.put(command)


class _CaptureWorker:
    def __init__(
        self,
        connection: Connection,
        output_socket: socket.socket,
        audio_input: AudioInput,
        metered_channel: int | None,
        events: SimpleQueue[Event],
    ) -> None:
        self._send_report, self._output_socket = connection.send, output_socket
        self._input, self._metered_channel, self._events = audio_input, metered_channel, events
        self._jobs: dict[int, DetectionJob] = {}
        self._readers: dict[ScsynthAddress, ScsynthReader] = {}
        self._streams: dict[ScsynthAddress | None, InputStream] = {
            None: InputStream(
                audio_input.sample_rate,
                audio_input.channel_count,
                audio_input.default_channel,
                audio_input.priming_frames,
            )
        }
        self._start_time, self._block_count, self._reported_overflow_count = 0.0, 0, 0

    def process_events(self) -> None:
        next_report_time = 0.0
        while True:
            try:
                event = self._input.get_event(_REPORT_INTERVAL_SECONDS)
            except Empty:
                event = None
            if isinstance(event, AudioBlock):
                self._process_block(event)
            elif isinstance(event, Quit):
                self._input.close()
                return
            elif event is not None:
                self._handle_event(event)
            if (now := time.perf_counter()) > next_report_time:
                next_report_time = now + _REPORT_INTERVAL_SECONDS
                self._report_progress()
                if not self._input.is_connected():
                    self._finish_stream(None)
                    return

    def _process_block(self, block: AudioBlock) -> None:
        if (stream := self._streams.get(block.address)) is not None:
            for job in self._jobs.values():
                if job.input_channel.address == block.address:
                    job.process_block(block)
            stream.append_block(block)
            self._block_count += 1

    def _handle_event(self, event: Event) -> None:
        match event:
            case StartCapture():
                self._start_time = time.perf_counter()
                self._input.start_capture(self._start_time)
            case ConfigureJob():
                self._configure_job(event)
            case SetModel(job_id) if job_id in self._jobs:
                self._jobs[job_id].set_model(event)
            case StartRecording(job_id) if job_id in self._jobs:
                self._jobs[job_id].start_recording(event)
            case StopRecording(job_id) if job_id in self._jobs:
                self._jobs[job_id].stop_recording()
            case RemoveJob(job_id):
                self._remove_job(job_id)
            case InputGap(address) if address in self._streams:
                self._finish_stream(address)
                self._send_report(event)
            case EndOfInput():
                self._finish_stream(None)
                self._report_progress()
                self._send_report(event)
            case Notice() | Barrier():
                self._send_report(event)

    def _configure_job(self, command: ConfigureJob) -> None:
        address, channel = command.input_channel
        if address is not None and address not in self._streams:
            self._streams[address] = InputStream(address.sample_rate, 1)
            self._readers[address] = ScsynthReader(address, self._events)
        stream = self._streams[address]
        if not stream.has_channel(channel):  # the device was reopened with fewer channels
            self._send_report(Notice(f"{self._input.name!r} no longer has channel {channel}."))
            self._remove_job(command.job_id)
        elif command.job_id in self._jobs:
            self._jobs[command.job_id].apply_configuration(command, stream)
            self._close_unused_streams()
        else:
            self._jobs[command.job_id] = DetectionJob(
                command, stream, self._output_socket, self._send_report
            )

    def _remove_job(self, job_id: int) -> None:
        if job := self._jobs.pop(job_id, None):
            job.finish_recording()
        self._close_unused_streams()

    def _close_unused_streams(self) -> None:
        used_addresses = {job.input_channel.address for job in self._jobs.values()}
        for address in [address for address in self._readers if address not in used_addresses]:
            self._readers.pop(address).close()
            del self._streams[address]

    def _finish_stream(self, address: ScsynthAddress | None) -> None:
        self._streams[address].clear_history()
        for job in self._jobs.values():
            if job.input_channel.address == address:
                job.finish_stream()

    def _report_progress(self) -> None:
        for job in self._jobs.values():
            job.report_sounds()
        onsets = {job_id: job.pop_onsets() for job_id, job in self._jobs.items()}
        overflow_count = self._input.overflow_count - self._reported_overflow_count
        self._reported_overflow_count += overflow_count
        levels = self._measure_levels()
        self._send_report(
            Progress(self._start_time, self._block_count, overflow_count, levels, onsets)
        )

    def _measure_levels(self) -> dict[InputChannel, Levels]:
        channels: dict[ScsynthAddress | None, set[int | None]] = defaultdict(set)
        if self._input.channel_count:
            channels[None].add(self._metered_channel)
        for job in self._jobs.values():
            channels[job.input_channel.address].add(job.input_channel.channel)
        return {
            InputChannel(address, channel): levels
            for address in channels
            for channel, levels in self._streams[address].measure_levels(channels[address]).items()
        }
