import pytest

from benchmarks.soak import DRUM_PATTERN, INPUT_RATE_HZ, run_soak


@pytest.mark.needs("cc", "jackd", "scsynth", "sclang", "chromium")
def test_no_input_is_lost_with_concurrent_audio_web_page_and_training():
    result = run_soak(duration_seconds=10, warm_up_training_count=1)
    assert (len(result.load.latencies_us), result.load.lost_count) == (10 * INPUT_RATE_HZ, 0)
    assert result.training_count >= 1
    assert all(set(labels) == set(DRUM_PATTERN) for labels in result.hit_labels.values())
    assert result.sensor_reply_counts["values"] == result.sensor_frame_count
    assert result.sensor_reply_counts["gesture"] >= 1
