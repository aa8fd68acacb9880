"""Audio input devices. PortAudio is loaded only by this module, on first use."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

lazy import sounddevice

from planetree_rt.common.errors import InputError

DEFAULT_DEVICE = "default"
_MME_MAX_NAME_LENGTH = 31
_LIST_HINT = "`planetree devices` lists the inputs."


@dataclass(frozen=True)
class Device:
    number: int  # the PortAudio device index
    name: str
    host_api: str  # such as ALSA, JACK, Core Audio or WASAPI
    channel_count: int
    sample_rate: int
    latency_seconds: float
    is_default: bool


def load_sounddevice() -> Any:
    """Return the sounddevice module. Raise InputError if PortAudio is not installed."""
    try:
        return sounddevice  # the first use resolves the lazy import
    except OSError:
        raise InputError(
            "live audio needs the PortAudio library, which is not installed. Install libportaudio2 "
            "(Debian, Ubuntu, Raspberry Pi OS) or portaudio (Fedora, Arch, Homebrew). Audio files "
            "and OSC work without it."
        ) from None
    except Exception as error:  # PortAudioError, which cannot be named after a failed import
        raise _create_initialisation_error(error) from None


def _create_initialisation_error(error: Exception) -> InputError:
    return InputError(
        f"PortAudio cannot be initialised ({error}). Start the sound server (PipeWire, PulseAudio "
        "or JACK), or use an audio file."
    )


def rescan_devices() -> None:
    """Reinitialise PortAudio, which enumerates devices only then. This has no public API."""
    library = load_sounddevice()
    with suppress(library.PortAudioError):  # the previous initialisation failed
        library._terminate()
    try:
        library._initialize()
    except library.PortAudioError as error:
        raise _create_initialisation_error(error) from None


def list_input_devices() -> list[Device]:
    library = load_sounddevice()
    return [
        Device(
            info["index"],
            info["name"],
            library.query_hostapis(info["hostapi"])["name"],
            info["max_input_channels"],
            round(info["default_samplerate"]),
            info["default_low_input_latency"],
            info["index"] == library.default.device[0],
        )
        for info in library.query_devices()
        if info["max_input_channels"]
    ]


def select_device(query: str, devices: list[Device]) -> Device:
    """Return the device that matches `query`: "default", a number, a name or part of a name."""
    key = query.strip().casefold()
    devices = [_restore_full_name(device, devices) for device in devices]
    default_names = [device.name for device in devices if device.is_default]
    matches = (
        [device for device in devices if key == DEFAULT_DEVICE and device.name in default_names]
        or [device for device in devices if key == str(device.number)]
        or [device for device in devices if key == device.name.casefold()]
        or [device for device in devices if key in device.name.casefold() and not key.isdigit()]
    )
    if not matches:
        remedy = _LIST_HINT if devices else "Connect one, start JACK, or use an audio file."
        raise InputError(f"there is no audio input {query!r}. {remedy}")
    if len(names := sorted({device.name for device in matches})) > 1:
        raise InputError(
            f"the audio input {query!r} is ambiguous: it matches {' or '.join(map(repr, names))}. "
            f"Use the full name or the number; {_LIST_HINT}"
        )
    # Windows lists a device once per host API.
    return min(matches, key=lambda device: (device.latency_seconds, not device.is_default))


def _restore_full_name(device: Device, devices: list[Device]) -> Device:
    """Return `device` with its name from another host API, if Windows MME truncated it."""
    if device.host_api != "MME" or len(device.name) != _MME_MAX_NAME_LENGTH:
        return device
    names = [other.name for other in devices if other.name.startswith(device.name)]
    return replace(device, name=max(names, key=len))
