import math

import numpy as np
import pytest

from planetree_rt.core.gestures.dtw import DtwMatcher
from planetree_rt.core.gestures.recordings import find_recordings
from planetree_trainer.readers.wekinator import read_project
from tests.support.files import write_file, write_wekinator_gestures
from tests.support.gestures import SHAPES, perform_gesture, render_performances
from tests.support.server_requests import expect_error
from tests.support.shared import DATA_DIRECTORY

GESTURES = {1: SHAPES["circle"], 2: SHAPES["zigzag"]}


def perform(number, seed):
    return perform_gesture(GESTURES[number], np.random.default_rng(seed)).astype(np.float32)


def list_events(replies):
    return [reply.address for reply in replies if not reply.params]


def write_model_file(project, content):
    (project / "current" / "models").mkdir()
    write_file(project / "current" / "models" / "model1.xml", f"<M>{content}</M>")


def play_performances(wekinator, addresses):
    """Play each gesture twice, check its events, and return the frames and the distances."""
    frames, expected = render_performances(GESTURES, 2, np.random.default_rng(9))
    wekinator.send_control("startRunning")
    replies = wekinator.send_frames(frames)
    assert list_events(replies) == [
        addresses[each.label] for each in expected if each.label in addresses
    ]
    return frames, [reply.params for reply in replies if reply.address == wekinator.output_address]


def test_project_sends_events_and_distances_and_trains_after_deletion(
    start_server, wekinator, tmp_path
):
    numbers = [1, 1, 1, 2, 2, 2]
    recordings = [perform(number, seed) for seed, number in enumerate(numbers)]
    project = write_wekinator_gestures(tmp_path / "project", zip(numbers, recordings, strict=True))
    wekinator.open_projects(start_server, project)
    frames, distances = play_performances(wekinator, {1: "/up", 2: "/down"})
    matcher = DtwMatcher(recordings, [number - 1 for number in numbers], 2)
    results = map(matcher.process_frame, frames)
    assert distances == [each.tolist() for each in results if each is not None]
    assert distances[0] == [math.inf, math.inf] and math.isfinite(sum(distances[-1]))
    assert "from 1 to 2" in expect_error(wekinator, "/wekinator/control/startDtwRecording", 3)

    native_client = wekinator.server.create_client()
    native_client.call("outputs-1/subscribe", expect="subscribed")
    wekinator.send_control("train")  # has no effect
    wekinator.send_control("deleteExamplesForOutput", 1)
    native_client.wait_for("trained")
    wekinator.send_control("startRunning")
    replies = wekinator.send_frames(np.vstack([recordings[0], recordings[0][-1:].repeat(60, 0)]))
    assert "/up" not in list_events(replies)
    assert replies[-1].params[0] == math.inf and math.isfinite(replies[-1].params[1])


def test_new_patch_teaches_gestures_with_one_recording_each(start_server, wekinator, tmp_path):
    native_client = wekinator.connect(start_server, tmp_path / "show").server.create_client()
    native_client.call("outputs-1/subscribe", expect="subscribed")
    wekinator.wait_for("subscribed")  # targets are notified of a new subscriber
    for number in GESTURES:
        wekinator.send_control("startDtwRecording", number)
        wekinator.send_control("startDtwRecording", 5)  # is ignored during a recording
        assert wekinator.send_frames(perform(number, number)) == []
        wekinator.send_control("stopDtwRecording")
        native_client.wait_for("trained")
    assert wekinator.send_frames(perform(1, 0)) == []  # until `startRunning`
    addresses = {1: "/output_1", 2: "/output_2"}
    _, distances = play_performances(wekinator, addresses)
    wekinator.server.kill()
    wekinator.connect(start_server, tmp_path / "show")
    assert play_performances(wekinator, addresses)[1] == distances


def test_inactive_gesture_still_determines_the_downsampling(start_server, wekinator, tmp_path):
    ramp = np.linspace([0, 0], [1, 1], 60, dtype=np.float32)
    project = write_wekinator_gestures(tmp_path / "project", [(1, ramp[::3]), (2, ramp[::-1])])
    write_model_file(project, "<isGestureActive><b>true</b><b>false</b></isGestureActive>")
    wekinator.open_projects(start_server, project)
    distances = [reply.params for reply in wekinator.send_frames(ramp) if reply.params]
    assert len(distances) == 10  # every 6th frame; gesture 1 alone would give every 2nd
    assert math.isfinite(distances[-1][0]) and distances[-1][1] == math.inf


def test_project_that_matches_once_replies_when_running_stops(start_server, wekinator, tmp_path):
    project = write_wekinator_gestures(
        tmp_path / "project", [(1, perform(1, 0)), (2, perform(2, 0))]
    )
    write_model_file(
        project, "<settings><runningType>LABEL_ONCE_PER_RECORD</runningType></settings>"
    )
    wekinator.open_projects(start_server, project)
    for number, expected_events in [(2, ["/down"]), (2, []), (1, ["/up"])]:
        wekinator.send_control("startRunning")
        assert wekinator.send_frames(perform(number, 1)) == []
        wekinator.send_control("stopRunning")
        assert [wekinator.receive().address for _ in expected_events] == expected_events
        assert np.argmin(wekinator.receive().params) == number - 1

    wekinator.send_control("startRunning")
    wekinator.send_frames(perform(2, 0))
    wekinator.send_control("startRunning")  # does not clear the run
    wekinator.send_control("startDtwRecording", 1)  # stops running
    assert wekinator.receive().address == "/down" and wekinator.receive().params[1] == 0


@pytest.mark.needs("shared")
def test_real_projects_recognise_their_own_recordings(start_server, wekinator):
    paths = sorted((DATA_DIRECTORY / "wekinator" / "gestures").iterdir())
    wekinator.connect(start_server, *paths)
    for path in paths:
        wekinator.send_control("runNewProject", path.name)
        [output], is_detected = read_project(path).outputs, []
        for recording in find_recordings(output.examples)[::3]:
            frames = output.examples.points[recording.rows]
            wekinator.send_control("stopRunning")
            wekinator.send_control("startRunning")
            replies = wekinator.send_frames(
                np.pad(frames, [(len(frames), 2 * len(frames)), (0, 0)], "edge")
            )
            assert {len(reply.params) for reply in replies} <= {0, output.class_count}
            is_detected.append(
                output.gestures.addresses[recording.class_index] in list_events(replies)
            )
        assert np.mean(is_detected) > 0.6, path
