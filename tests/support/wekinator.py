"""An OSC client that acts as a Wekinator patch."""

from tests.support.server import OscClient
from tests.support.server_requests import request_classes

_BATCH_SIZE = 100  # inputs per round trip, so that no socket buffer overflows


class WekinatorClient(OscClient):
    """Sends to the Wekinator port, and is the target of the outputs."""

    input_address, output_address = "/wek/inputs", "/wek/outputs"

    def connect(self, start_server, *arguments):
        options = "--wekinator", "--wekinator-port", 0, "--send-to", f"127.0.0.1:{self.port}"
        self.server = start_server(*arguments, *options)
        self.server_port = int(self.server.wait_for_line(r"in on port (\d+)")[1])
        return self

    def open_projects(self, start_server, *arguments):
        """Connect to projects from `write_wekinator_project`, which have their own addresses."""
        self.input_address, self.output_address = "/in", "/out"
        return self.connect(start_server, *arguments)

    def send_control(self, control_name, *arguments):
        self.send(f"/wekinator/control/{control_name}", *arguments)

    def record_outputs(self, outputs, points):
        self.send_control("outputs", *map(float, outputs))
        self.send_control("startRecording")
        for point in points:
            self.send(self.input_address, *point)
        self.send_control("stopRecording")

    def train_and_run(self):
        self.send_control("train")
        self.send_control("startRunning")
        assert self.receive() == ("/wekinator/status/done-training", [])

    def request_outputs(self, *point):
        self.send(self.input_address, *point)
        reply = self.receive()
        assert reply.address == self.output_address
        assert all(type(value) is float for value in reply.params)
        return reply.params

    def send_frames(self, frames):
        """Send each frame as an input, and return all replies."""
        replies = []
        for start in range(0, len(frames), _BATCH_SIZE):
            for frame in frames[start : start + _BATCH_SIZE]:
                self.send(self.input_address, *map(float, frame))
            replies += self.receive_until_pong()
        return replies

    def receive_until_pong(self):
        """Return the replies that precede the answer to a new ping."""
        self.send("/planetree/ping")
        replies = []
        while (reply := self.receive()).method_name != "pong":
            replies.append(reply)
        return replies

    def is_output_disabled(self):
        self.send(self.input_address, 0.0, 0.0)
        self.send_control("nonsense")
        return self.receive().method_name == "error"

    def request_output_classes(self, output):
        native_client = self.server.create_client()
        native_client.call(f"outputs-{output}/stop", expect="done")
        return request_classes(native_client, f"outputs-{output}")
