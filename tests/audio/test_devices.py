import ctypes.util
import importlib.util
import sys
from types import SimpleNamespace

import pytest

from planetree_rt import InputError
from planetree_rt.audio.devices import Device, rescan_devices, select_device

DEVICES = [
    Device(0, "Scarlett 2i2", "MME", 2, 44100, 0.09, False),
    Device(1, "Built-in Mic", "MME", 1, 44100, 0.09, True),
    Device(4, "Scarlett 2i2", "WASAPI", 2, 48000, 0.003, False),
    Device(5, "Mic", "WASAPI", 2, 48000, 0.003, False),
]


def import_devices_module():
    """Return a new copy of the module, whose lazy import no earlier test has resolved."""
    spec = importlib.util.find_spec("planetree_rt.audio.devices")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize(("query", "number"), [("Default", 1), ("0", 0), ("scar", 4), ("mic", 5)])
def test_device_is_selected_by_default_number_or_name(query, number):
    assert select_device(query, DEVICES).number == number


@pytest.mark.parametrize("query", ["default", "realtek"])
def test_host_api_with_lowest_latency_is_selected(query):
    name = "Microphone Array (Realtek High Definition Audio)"
    devices = [
        Device(1, name[:31], "MME", 2, 44100, 0.09, True),
        Device(7, name, "WASAPI", 2, 48000, 0.003, False),
    ]
    assert select_device(query, devices).number == 7


@pytest.mark.parametrize(
    ("query", "message"),
    [("2", "no audio input '2'"), ("zoom", "planetree devices"), ("mi", "'Built-in Mic' or 'Mic'")],
)
def test_unknown_or_ambiguous_device_is_rejected(query, message):
    with pytest.raises(InputError, match=message):
        select_device(query, DEVICES)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, sounddevice bundles PortAudio")
def test_missing_portaudio_error_names_system_package(monkeypatch):
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    monkeypatch.setattr(ctypes.util, "find_library", lambda name: None)
    with pytest.raises(InputError, match="Install libportaudio2"):
        import_devices_module().list_input_devices()


def test_default_is_selected_among_identical_interfaces():
    devices = [
        Device(number, "Scarlett", "Core Audio", 2, 48000, 0.003, number == 1)
        for number in range(2)
    ]
    assert select_device("default", devices).number == 1


def test_failed_initialisation_is_an_input_error(monkeypatch):
    def raise_error():
        raise ConnectionError("Unanticipated host error")

    library = SimpleNamespace(
        _terminate=raise_error, _initialize=raise_error, PortAudioError=ConnectionError
    )
    monkeypatch.setattr("planetree_rt.audio.devices.load_sounddevice", lambda: library)
    with pytest.raises(InputError, match=r"cannot be initialised \(Unanticipated host error"):
        rescan_devices()


def test_failed_initialisation_at_import_is_an_input_error(monkeypatch, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise Exception('Unanticipated host error')")
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="cannot be initialised"):
        import_devices_module().list_input_devices()
