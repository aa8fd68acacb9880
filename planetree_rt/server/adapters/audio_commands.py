"""The commands that select a model's audio input and its analysis; see docs/live-audio.md."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from planetree_rt.audio.scsynth_source import ScsynthAddress
from planetree_rt.common.errors import InputError
from planetree_rt.core.features.recipe import create_default_recipe, require_sample_rate
from planetree_rt.osc.arguments import MAX_INT32, parse_number, parse_numbers, require_integer
from planetree_rt.osc.peers import MAX_PORT, decode_peer
from planetree_rt.server.adapters.audio_input import AudioInputAdapter
from planetree_rt.server.adapters.commands import Command, CommandAdapter, Request
from planetree_rt.server.config import ModelSettings, OutputSettings, validate_setting
from planetree_rt.server.event_loop import ReplySink
from planetree_rt.server.registry import ModelRegistry, ServedModel
from planetree_rt.server.services.container import Services
from planetree_rt.server.services.recording import send_done

_AUTO = "auto"
_SETTING_COMMANDS = {  # the key in ModelSettings, and the usage of the argument
    "threshold": ("threshold_db", "dBFS or auto"),
    "sensitivity": ("sensitivity", "0 to 1, or auto"),
    "min-interval": ("min_interval_ms", "milliseconds or auto"),
    "channel": ("channel", "number or auto"),
    "mode": ("mode", "strikes, phrases, continuous or auto"),
    "window": ("listen_ms", "milliseconds, 0 for the whole sound, or auto"),
}
_TRAINING_KEYS = ("mode", "listen_ms")
_LISTEN_ARGUMENTS = (  # the description, the minimum and the maximum
    ("the port", 1, MAX_PORT),
    ("the buffer number", 0, MAX_INT32),
    ("the key", 0, MAX_INT32),
    ("the sample rate", 1, MAX_INT32),
)


class AudioCommandAdapter:
    def __init__(
        self, registry: ModelRegistry, services: Services, audio_input: AudioInputAdapter
    ) -> None:
        self._registry, self._services, self._input = registry, services, audio_input

    def connect(self, commands: CommandAdapter) -> None:
        for name, (key, usage) in _SETTING_COMMANDS.items():
            commands.add_command(name, Command(partial(self._handle_setting, key), usage))
        commands.add_command("listen", Command(self._handle_listen, "port buffer key sample-rate"))
        commands.add_command("unlisten", Command(commands.create_button_handler(self._unlisten)))

    def apply_training_settings(self, sink: ReplySink) -> None:
        """Retrain each audio model whose tree lacks the configured mode or window."""
        for model in self._input.jobs:
            if _can_retrain(model) and not _has_configured_analysis(model):
                self._services.training.train_model(sink.replace_subject(model), model)

    def _handle_setting(self, key: str, request: Request) -> None:
        value = _parse_setting(key, request)
        if key == "channel":
            self._input.require_channel(value)
        model = self._registry.find_or_create_model(request.model_name)
        sink = request.sink.replace_subject(model)
        kinds = "audio and gesture" if key == "sensitivity" else "audio"
        is_gesture_setting = key == "sensitivity" and model.kind == "gesture"
        if model.kind and not (model.uses_audio or is_gesture_setting):
            raise InputError(
                f"{model.name!r} takes vectors, and `{request.command_name}` applies to {kinds} "
                "models only. Send it to such a model."
            )
        on_saved = partial(send_done, sink, model, request.command_name)
        if key in _TRAINING_KEYS:
            self._change_analysis(sink, model, _list_analysis_changes(model, key, value), on_saved)
        else:
            self._change_settings(sink, model, {key: value}, on_saved)

    def _change_settings(
        self,
        sink: ReplySink,
        model: ServedModel,
        changes: dict[str, Any],
        on_saved: Callable[[], None] | None = None,
    ) -> None:
        for count, (key, value) in enumerate(changes.items(), 1):
            callback = on_saved if count == len(changes) else None
            self._services.settings.change_setting(sink, model, key, value, callback)
        self._input.update_job(model)

    def _change_analysis(
        self,
        sink: ReplySink,
        model: ServedModel,
        changes: dict[str, Any],
        on_saved: Callable[[], None],
    ) -> None:
        """Retrain after saving. A failure reverts `changes`, or every later `train` would fail."""
        previous_values = {key: getattr(model.settings, key) for key in changes}

        def retrain_model() -> None:
            on_saved()
            if _can_retrain(model):
                self._services.training.train_model(sink, model, revert_after_failure)

        def revert_after_failure() -> None:
            is_current = all(getattr(model.settings, key) == changes[key] for key in changes)
            is_training = self._services.training.is_training(model)
            if is_current and not is_training and not _has_configured_analysis(model):
                self._change_settings(sink, model, previous_values)

        self._change_settings(sink, model, changes, retrain_model)

    def _handle_listen(self, request: Request) -> None:
        numbers = parse_numbers(request.arguments, request.usage)
        if len(numbers) != len(_LISTEN_ARGUMENTS):
            raise InputError(
                f"expected {len(_LISTEN_ARGUMENTS)} numbers, but got {len(numbers)}. "
                f"Send: {request.usage}."
            )
        integers = [
            require_integer(number, minimum, maximum, description)
            for number, (description, minimum, maximum) in zip(
                numbers, _LISTEN_ARGUMENTS, strict=True
            )
        ]
        # The host is the sender's, so that no message makes the server send to a third host.
        address = ScsynthAddress(decode_peer(request.sink.peer)[0], *integers)
        require_sample_rate(address.sample_rate, "scsynth")
        model = self._registry.find_or_create_model(request.model_name)
        sink = request.sink.replace_subject(model)

        def send_reply() -> None:  # a client repeats the request, so listeners are not notified
            sink.messenger.send_reply(
                [sink.peer], model.name, "done", "listen", model.example_count
            )

        self._input.connect_scsynth(sink, model, address, send_reply)

    def _unlisten(self, sink: ReplySink, model: ServedModel) -> None:
        self._input.disconnect_scsynth(model)
        send_done(sink, model, "unlisten")


def _parse_setting(key: str, request: Request) -> Any:
    """Return the validated value, or None to remove the override."""
    value: object
    if key == "mode":
        if len(request.arguments) != 1:
            raise InputError(f"expected one mode. Send: {request.usage}.")
        value = request.arguments[0]
    elif request.arguments == [_AUTO]:
        return None
    else:
        value = number = parse_number(request.arguments, request.usage)
        if key == "channel" and number.is_integer():
            value = int(number)
    return validate_setting(ModelSettings, key, value)


def _list_analysis_changes(model: ServedModel, key: str, value: Any) -> dict[str, Any]:
    """Return the settings that change when `key` is set. Raise InputError for an invalid pair."""
    if value not in (None, _AUTO):
        require_training_settings(replace(model.settings, **{key: value}))
        return {key: value}
    if key == "listen_ms" and model.settings.mode not in (None, _AUTO):
        raise InputError(
            f"the mode is set to {model.settings.mode}, which keeps the window. Send `mode auto`, "
            "which releases both."
        )
    return {"listen_ms": None, "mode": _AUTO}  # "auto" overrides the choices in the model's file


def require_training_settings(settings: OutputSettings) -> None:
    create_default_recipe(settings.mode, settings.listen_ms)


def _can_retrain(model: ServedModel) -> bool:
    return model.has_tree and model.example_count > 0


def _has_configured_analysis(model: ServedModel) -> bool:
    """Return whether the model's tree, if any, has the mode and the window of its settings."""
    if model.snapshot.model is None:
        return True
    recipe, settings = model.snapshot.model.recipe, model.settings
    has_mode = settings.mode in (None, _AUTO, recipe.get("mode"))
    return has_mode and settings.listen_ms in (None, recipe.get("listen_ms"))
