"""Passes the messages of Wekinator's protocol to the session of the active project."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from planetree_rt.common.errors import InputError
from planetree_rt.osc.arguments import parse_vector
from planetree_rt.osc.codec import Argument, decode_message
from planetree_rt.osc.peers import decode_peer
from planetree_rt.server.adapters.wekinator_gestures import GestureSession
from planetree_rt.server.adapters.wekinator_project import ServedProject, format_output_name
from planetree_rt.server.adapters.wekinator_session import ServerComponents, Session
from planetree_rt.server.adapters.wekinator_supervised import SupervisedSession
from planetree_rt.server.config import Settings
from planetree_rt.server.dispatcher import Dispatcher
from planetree_rt.server.engine.state import GROUP_INPUT
from planetree_rt.server.event_loop import ReplySink

_CONTROL_PREFIX = "/wekinator/control/"
_PUBLIC_CONTROLS = ("startRunning", "stopRunning", "enableModelRunning", "disableModelRunning")
_FILE_CONTROLS = ("saveModelToFile", "loadModelFromFile")
_GESTURE_CONTROLS = ("startDtwRecording", "stopDtwRecording")
_CONTROLS = (  # one that the active session lacks has no effect, as in Wekinator
    "outputs", "startRecording", "stopRecording", "train", "cancelTrain", "deleteAllExamples",
    "deleteExamplesForOutput", "enableModelRecording", "disableModelRecording",
    "selectInputsForOutput", "setInputNames", "setOutputNames", "enablePerformanceMode",
    "disablePerformanceMode", "runNewProject", *_PUBLIC_CONTROLS, *_GESTURE_CONTROLS,
)  # fmt: skip


class WekinatorAdapter:
    """With no `projects`, it serves the one that the show's `settings` describe."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        components: ServerComponents,
        settings: Settings,
        projects: Sequence[ServedProject],
    ) -> None:
        self._dispatcher, self._components = dispatcher, components
        sessions = [self._create_session(each.settings, each.model_prefix) for each in projects]
        self._session = sessions[0] if sessions else self._create_session(settings, "")
        self._sessions_by_path: dict[str, Session] = {}
        for project, session in zip(projects, sessions, strict=True):
            for path in _list_project_paths(project.directory):
                self._sessions_by_path.setdefault(path, session)

    def connect(self, port: int) -> str:
        """Return the line for the startup summary."""
        sessions = {self._session, *self._sessions_by_path.values()}
        input_addresses = {session.settings.wekinator_input for session in sessions}
        for address in input_addresses:
            self._dispatcher.add_address_handler(address, self._handle_input)
        for session in sessions:
            self._dispatcher.ignore_addresses(session.reply_addresses - input_addresses)
        self._dispatcher.add_prefix_handler(_CONTROL_PREFIX, self._handle_control)
        self._session.activate()
        if self._sessions_by_path:
            self._components.loop.call_soon(self._session.announce_loading)
        targets = ", ".join("{}:{}".format(*decode_peer(peer)) for peer in self._session.targets)
        return f"Wekinator's protocol: in on port {port}, out to {targets}"

    def _create_session(self, settings: Settings, model_prefix: str) -> Session:
        kinds = [output.kind for output in settings.get_wekinator_outputs()]
        model = self._components.registry.find_model(format_output_name(model_prefix, 1))
        is_gesture = kinds == ["gesture"] or (model is not None and model.kind == "gesture")
        session_type = GestureSession if is_gesture else SupervisedSession
        return session_type(self._components, settings, model_prefix)

    def _activate_session(self, session: Session) -> None:
        self._session.deactivate()
        self._dispatcher.clear_routes()
        self._session = session
        session.activate()

    def _handle_input(self, sink: ReplySink, data: bytes) -> None:
        session, message = self._session, decode_message(data)
        if sink.address != (address := session.settings.wekinator_input):
            raise InputError(f"the running project has its inputs at {address}. Send them there.")
        values = parse_vector(message.arguments, "x1 ... xD")
        if isinstance(session, SupervisedSession):
            self._components.engine.add_route(data, message, GROUP_INPUT, 0)
        session.handle_input(sink, values)

    def _handle_control(self, sink: ReplySink, data: bytes) -> None:
        message, name = decode_message(data), sink.address.removeprefix(_CONTROL_PREFIX)
        if name in _FILE_CONTROLS:
            raise InputError(
                "a message may not name a file. A show is saved automatically; open one with "
                "`planetree serve`."
            )
        if name not in _CONTROLS:
            raise InputError(f"no such control. Use: {', '.join(_CONTROLS)}.")
        if name not in _PUBLIC_CONTROLS:
            self._dispatcher.require_teaching_permission(sink.peer)
        if name == "runNewProject":
            self._run_project(message.arguments)
        elif name == "startDtwRecording":
            self._require_gesture_session()
        if control := self._session.controls.get(name):
            control(replace(sink, replies_to_sender=False), message.arguments)

    def _require_gesture_session(self) -> None:
        """The first gesture recording makes a new, undeclared project a gesture project."""
        if isinstance(session := self._session, SupervisedSession):
            if not session.is_unused:
                raise InputError(
                    "this project has class or numeric outputs. Use startRecording, or serve a "
                    "new show for gestures."
                )
            self._activate_session(
                GestureSession(self._components, session.settings, session.model_prefix)
            )

    def _run_project(self, arguments: list[Argument]) -> None:
        """The path is only compared with those on the command line, and is never opened."""
        path = Path(str(next(iter(arguments), "?")))
        directory = path.parent if path.suffix.lower() == ".wekproj" else path
        if (session := self._sessions_by_path.get(_normalise_path(directory))) is None:
            raise InputError(
                f"{path!s:.200} is not among the served projects, and a message may not name a "
                "file to open. Give every project to `planetree serve`."
            )
        self._activate_session(session)
        session.announce_loading()


def reject_wekinator_message(sink: ReplySink, data: bytes) -> None:
    """The handler of Wekinator's addresses while its protocol is disabled."""
    raise InputError("this address has no handler. Serve with --wekinator.")


def _normalise_path(path: Path) -> str:
    return os.path.normcase(os.path.normpath(path))


def _list_project_paths(directory: Path) -> list[str]:
    """Return the forms in which `runNewProject` may name `directory`."""
    resolved = directory.resolve()
    return list(
        map(_normalise_path, (directory, directory.absolute(), resolved, Path(resolved.name)))
    )
