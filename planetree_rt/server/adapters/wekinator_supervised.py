"""A Wekinator project with class and numeric outputs. Output k is the model `outputs-k`."""

from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from planetree_rt.common.errors import InputError
from planetree_rt.common.limits import MAX_MODELS
from planetree_rt.osc.arguments import parse_numbers
from planetree_rt.osc.codec import Argument
from planetree_rt.osc.peers import NO_PEER
from planetree_rt.server.adapters.wekinator_output import Output
from planetree_rt.server.adapters.wekinator_project import format_output_name
from planetree_rt.server.adapters.wekinator_session import ServerComponents, Session, parse_ordinals
from planetree_rt.server.config import Settings
from planetree_rt.server.engine.inference_engine import Vector
from planetree_rt.server.engine.state import VECTOR_INPUT
from planetree_rt.server.event_loop import ReplySink
from planetree_rt.server.wekinator_settings import WekinatorOutputSettings

DONE_TRAINING_ADDRESS = "/wekinator/status/done-training"

type _Callback = Callable[[], None]


class SupervisedSession(Session):
    """The engine's output group answers the inputs, and holds each output's current value."""

    def __init__(self, components: ServerComponents, settings: Settings, model_prefix: str) -> None:
        super().__init__(components, settings, model_prefix)
        self._group = self._engine.output_group
        self._declared_outputs = settings.get_wekinator_outputs()
        self._outputs: list[Output] = []
        self._recording_sink: ReplySink | None = None  # of `startRecording`, while it is in effect
        self._has_had_tree = False  # values are sent from then on, also if every output is reset
        self._waiting_requests: set[object] = set()  # each `train` that awaits its commits
        self.controls = {
            "outputs": self._set_values,
            "startRecording": lambda sink, _: self._set_mode(sink, is_running=False),
            "stopRecording": lambda *_: self._set_mode(None, self._is_running),
            "startRunning": self._start_running,
            "stopRunning": lambda *_: self._set_mode(self._recording_sink, is_running=False),
            "train": self._request_training,
            "cancelTrain": self._cancel_training,
            "deleteAllExamples": lambda sink, _: self._delete_examples(sink, self._outputs, False),
            "deleteExamplesForOutput": lambda sink, arguments: self._delete_examples(
                sink, self._parse_outputs(arguments), True
            ),
            "enableModelRecording": partial(self._set_switch, "is_recording_enabled", True),
            "disableModelRecording": partial(self._set_switch, "is_recording_enabled", False),
            "enableModelRunning": partial(self._set_switch, "is_running_enabled", True),
            "disableModelRunning": partial(self._set_switch, "is_running_enabled", False),
            "selectInputsForOutput": lambda sink, arguments: self._change_inputs(
                sink, self._parse_outputs(arguments[:1])[0].model, arguments[1:]
            ),
            "setOutputNames": self._rename_outputs,
        }
        self._group.load_kernel()
        self._extend_outputs(max(len(self._declared_outputs), 1))
        self._registry.model_updated.connect(lambda _: self._update_group())

    @property
    def reply_addresses(self) -> set[str]:
        addresses = (output.settings.probability_address for output in self._outputs)
        return {*super().reply_addresses, DONE_TRAINING_ADDRESS, *filter(None, addresses)}

    @property
    def is_unused(self) -> bool:
        """Whether nothing has determined the type of the project."""
        return not self._declared_outputs and not any(
            output.model.kind or self._services.recording.get_take(output.model)
            for output in self._outputs
        )

    def activate(self) -> None:
        super().activate()
        self._update_group()
        self._group.values[: len(self._outputs)] = [each.initial_value for each in self._outputs]
        self._group.clear_sent_values()

    def deactivate(self) -> None:
        self._set_mode(None, is_running=False)
        super().deactivate()

    def announce_loading(self) -> None:
        if any(output.model.has_tree for output in self._outputs):
            self._messenger.send_message(self.targets, DONE_TRAINING_ADDRESS)

    def handle_input(self, sink: ReplySink, values: Vector) -> None:
        """Handle the first input of its form, or one whose width some model does not have."""
        get_take, width = self._services.recording.get_take, len(values)
        recording_models = [each.model for each in self._outputs if get_take(each.model)]
        if any(model.input_width != width for model in recording_models):
            for model in recording_models:
                self._registry.submit_input(model, values, VECTOR_INPUT, NO_PEER)
            return
        for output in self._outputs:
            if self._is_running and output.settings.is_running_enabled and output.model.has_tree:
                self._registry.require_vector_input(output.model, width)
        self._group.submit_input(values)

    def _extend_outputs(self, output_count: int) -> None:
        default = WekinatorOutputSettings(kind=self.settings.wekinator_kind)
        for index in range(len(self._outputs), output_count):
            settings = next(iter(self._declared_outputs[index:]), default)
            self._outputs.append(Output(index + 1, self._create_output_model(index + 1), settings))
            if self._is_active:
                self._group.values[index] = self._outputs[index].initial_value

    def _update_group(self) -> None:
        """Configure the engine. A model that has the next output's name becomes an output."""
        if not self._is_active:
            return
        find_model, outputs = self._registry.find_model, self._outputs
        while find_model(format_output_name(self.model_prefix, len(outputs) + 1)):
            self._extend_outputs(len(outputs) + 1)
        for output in outputs:
            if kind := self._services.recording.get_current_snapshot(output.model).kind:
                output.is_numeric = kind == "regression"
        group_outputs = [output.to_group_output() for output in outputs]
        address = self.settings.wekinator_output
        self._has_had_tree |= any(output.model.has_tree for output in outputs)
        is_any_enabled = any(output.settings.is_running_enabled for output in outputs)
        is_running = self._is_running and (self._has_had_tree or not is_any_enabled)
        self._group.configure(address, self.targets, group_outputs, is_running)

    def _parse_outputs(self, arguments: list[Argument]) -> list[Output]:
        numbers = parse_ordinals(arguments, len(self._outputs), "output")
        return [self._outputs[number - 1] for number in numbers]

    def _set_values(self, sink: ReplySink, arguments: list[Argument]) -> None:
        values = parse_numbers(arguments, "one value for each output")
        if not self._declared_outputs and len(values) <= MAX_MODELS:
            self._extend_outputs(len(values))
        if len(values) != len(self._outputs):
            raise InputError(
                f"got {len(values)} values; expected {len(self._outputs)}, one for each output."
            )
        self._infer_kinds(sink, values)
        for index, (output, value) in enumerate(zip(self._outputs, values, strict=True)):
            try:
                output.validate_value(value)
            except InputError as error:
                is_inferred = output.settings.kind == "auto" and not output.is_numeric
                remedy = " To make it numeric, first delete its examples." * is_inferred
                sink.send_error(f"{error} That output is unchanged.{remedy}")
                continue
            self._group.values[index] = value
            if not output.is_numeric:
                output.recording_class = int(value)
        self._apply_state()

    def _infer_kinds(self, sink: ReplySink, values: list[float]) -> None:
        """Make an undeclared output numeric once its values do not look like classes.

        An output keeps its kind while it has both a tree and examples.
        """
        get_snapshot = self._services.recording.get_current_snapshot
        candidates = {
            output: output.observe_value(value)
            for output, value in zip(self._outputs, values, strict=True)
            if output.settings.kind == "auto"
            and not output.is_numeric
            and not (output.model.has_tree and get_snapshot(output.model).example_count)
            and not (self._waiting_requests or self._services.training.is_training(output.model))
        }
        if not any(candidates.values()) and not any(each.is_numeric for each in self._outputs):
            return
        for output in candidates:
            if output.has_atypical_value:
                output.is_numeric, model = True, output.model
                editing, model_sink = self._services.take_editing, sink.replace_subject(model)
                if model.has_tree:
                    editing.discard_tree(model_sink, model)
                if model.example_count or output.take_sink:
                    editing.convert_to_regression(model_sink, model)

    def _set_mode(self, recording_sink: ReplySink | None, is_running: bool) -> None:
        self._recording_sink, self._is_running = recording_sink, is_running
        self._apply_state()

    def _start_running(self, sink: ReplySink, arguments: list[Argument]) -> None:
        self._set_mode(None, is_running=True)
        is_training, models = self._services.training.is_training, (o.model for o in self._outputs)
        if not self._waiting_requests and not any(m.has_tree or is_training(m) for m in models):
            raise InputError("there is no model yet. It will run once you record and train.")

    def _set_switch(
        self, key: str, value: bool, sink: ReplySink, arguments: list[Argument]
    ) -> None:
        for output in self._parse_outputs(arguments):
            output.settings = replace(output.settings, **{key: value})
        self._apply_state()

    def _rename_outputs(self, sink: ReplySink, arguments: list[Argument]) -> None:
        """An output's name is the address of its probabilities."""
        if not any(output.settings.probability_address for output in self._outputs):
            return
        unique_names = {name for name in arguments if isinstance(name, str)}
        if not len(unique_names) == len(arguments) == len(self._outputs):
            raise InputError(f"expected {len(self._outputs)} distinct strings, one per output.")
        for output, name in zip(self._outputs, arguments, strict=True):
            if output.settings.probability_address:
                output.settings = replace(output.settings, probability_address=f"/{name}")
        self._update_group()

    def _apply_state(self) -> None:
        """Start and stop takes, so that each output records the value that the patch has set."""
        self._update_group()
        recording = self._services.recording
        for output, current_value in zip(self._outputs, self._group.values.tolist(), strict=False):
            model, take = output.model, recording.get_take(output.model)
            is_own_take = take is not None and take.sink is output.take_sink
            if self._recording_sink is None or not output.settings.is_recording_enabled:
                if take and is_own_take:
                    recording.stop_take(take.sink, model)
                continue
            value = current_value if output.is_numeric else output.recording_class
            if take and is_own_take and value == output.take_value:
                continue
            # The sink of a running regression take stays that of its first request.
            sink = take.sink if take and output.is_numeric else None
            sink = output.take_sink = sink or self._recording_sink.replace_subject(model)
            output.take_value = value
            try:
                if output.is_numeric:
                    recording.start_values_take(sink, model, [value])
                else:
                    recording.start_take(sink, model, int(value), accepts_sounds=False)
            except InputError as error:
                sink.send_error(error)

    def _delete_examples(
        self, sink: ReplySink, outputs: list[Output], requests_reset: bool
    ) -> None:
        for output in outputs:
            model, output.is_reset_requested = output.model, requests_reset
            self._services.take_editing.remove_all_examples(sink.replace_subject(model), model)
        self._apply_state()

    def _request_training(self, sink: ReplySink, arguments: list[Argument]) -> None:
        """Wait for the queued commits, which determine the outputs that have examples."""
        self._set_mode(None, self._is_running)
        self._waiting_requests.add(request := object())
        run_after_commits = self._services.recording.run_after_commits
        actions = [partial(run_after_commits, output.model) for output in self._outputs]
        _run_actions(actions, partial(self._train_outputs, sink, request))

    def _train_outputs(self, sink: ReplySink, request: object) -> None:
        if request not in self._waiting_requests:
            return
        self._waiting_requests.remove(request)
        outputs = self._outputs
        if not any(output.model.example_count or output.is_reset_requested for output in outputs):
            sink.send_error("the outputs have no examples. Record some, then send `train`.")
            outputs = []
        else:
            self._messenger.console.print_info("Wekinator's outputs are training...")
        actions = [partial(self._train_output, sink, output) for output in outputs]
        _run_actions(actions, partial(self._finish_training, bool(outputs)))

    def _train_output(self, sink: ReplySink, output: Output, on_finished: _Callback) -> None:
        """Train the output or, if it has no examples, discard its tree and reset its value."""
        model, output.is_reset_requested = output.model, False

        def reset_value() -> None:
            if self._is_active:
                self._group.values[output.number - 1] = output.initial_value
            on_finished()

        if model.example_count:
            self._services.training.train_model(sink.replace_subject(model), model, on_finished)
        elif model.has_tree:
            self._services.take_editing.discard_tree(sink.replace_subject(model), model)
            self._services.recording.run_after_commits(model, reset_value)
        else:
            on_finished()

    def _finish_training(self, was_started: bool) -> None:
        if was_started:
            self._messenger.console.print_info("Training has ended.")
        self._messenger.send_message(self.targets, DONE_TRAINING_ADDRESS)

    def _cancel_training(self, sink: ReplySink, arguments: list[Argument]) -> None:
        while self._waiting_requests:
            self._waiting_requests.pop()
            self._finish_training(was_started=False)
        for output in self._outputs:
            self._services.training.cancel_training(output.model)


def _run_actions(actions: Sequence[Callable[[_Callback], None]], on_finished: _Callback) -> None:
    """Call each action with a completion callback, and `on_finished` when all have completed."""
    pending_count = len(actions) + 1

    def handle_completion() -> None:
        nonlocal pending_count
        pending_count -= 1
        if not pending_count:
            on_finished()

    for action in actions:
        action(handle_completion)
    handle_completion()
