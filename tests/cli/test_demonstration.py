import pytest

from planetree_rt.cli.demo_server import ReceivedHit
from planetree_rt.cli.demonstration import _report_hit


@pytest.mark.parametrize(
    ("label", "arrival_seconds", "expected_index"),
    [("hat", 0.62, 1), ("hat", 0.79, 1), ("snare", 0.82, 2)],
    ids=["on time", "delivered late", "after a missed hit"],
)
def test_hit_is_matched_to_its_beat(label, arrival_seconds, expected_index):
    hit = ReceivedHit("kit", label, 1.0, -10.0, 0.5, 0.02, arrival_seconds)
    result = _report_hit(hit, next_beat_index=1)
    assert (result.beat_index, result.is_correct) == (expected_index, True)
