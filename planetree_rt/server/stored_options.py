"""Announces and clears the options that a show has stored from earlier runs."""

from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from planetree_rt.common.errors import InputError
from planetree_rt.common.progress import MessageCallback
from planetree_rt.osc.peers import is_local_peer, resolve_target
from planetree_rt.server.config import (
    CLEARABLE_OPTIONS,
    SettingChange,
    Settings,
    get_setting_specs,
)

_OPTION_NAMES = {key: name for name, key in CLEARABLE_OPTIONS.items()}


def list_clearing_changes(settings: Settings, option_names: Iterable[str]) -> list[SettingChange]:
    """Return the changes that delete these options, at the top level and for each model."""
    changes = []
    for key in (CLEARABLE_OPTIONS[name] for name in option_names):
        if key in get_setting_specs(Settings):
            changes.append(SettingChange(None, key, None))
        model_names = (name for name, overrides in settings.models.items() if key in overrides)
        changes += [SettingChange(name, key, None) for name in model_names]
    return changes


def describe_stored_options(settings: Settings, changes: Iterable[SettingChange]) -> list[str]:
    """Return a line for each option in `settings` that is in force and is not among `changes`."""
    changed_keys = {(change.model_name, change.key) for change in changes}
    stored = [
        SettingChange(None, key, value)
        for key, spec in get_setting_specs(Settings).items()
        if (value := getattr(settings, key)) != spec.default
    ]
    for name, overrides in settings.models.items():
        inherited = msgspec.structs.replace(settings, models={}).get_model_settings(name)
        stored += [
            SettingChange(name, key, value)
            for key, value in overrides.items()
            if value != getattr(inherited, key)
        ]
    return [
        _format_option(*change)
        for change in stored
        if change.key in _OPTION_NAMES and change[:2] not in changed_keys
    ]


def check_stored_targets(
    settings: Settings, option_keys: Collection[str], print_warning: MessageCallback
) -> Settings:
    """Warn about each stored target on another machine, and omit those that are unreachable.

    The show may be a copy, or on another network, so neither is an error.
    """

    def check_target(text: str, option_name: str) -> bool:
        remedy = f"To remove it, serve with --clear {option_name}."
        try:
            peer = resolve_target(text, settings.host)
        except InputError as error:
            print_warning(f"The show's --{option_name} is not used: {error} {remedy}")
            return False
        if not is_local_peer(peer, settings.host):
            print_warning(f"The show's --{option_name} sends to another machine, {text}. {remedy}")
        return True

    send_to, tidal = settings.send_to, settings.tidal
    if "send_to" not in option_keys:
        send_to = tuple(text for text in send_to if check_target(text, "send-to"))
    if tidal and "tidal" not in option_keys and not check_target(tidal, "tidal"):
        tidal = None
    return msgspec.structs.replace(settings, send_to=send_to, tidal=tidal)


def _format_option(model_name: str | None, key: str, value: Any) -> str:
    name, scope = _OPTION_NAMES[key], f" for {model_name}" if model_name else ""
    if isinstance(value, bool):
        option = f"--{name}" if value else f"no --{name}"
    else:
        option = f"--{name} {','.join(value) if isinstance(value, tuple) else value}"
    return f"From show.toml{scope}: {option} (remove with --clear {name})"
