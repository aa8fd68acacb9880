import time
from unittest.mock import Mock

import pytest

from planetree_rt.server.event_loop import EventLoop


@pytest.mark.parametrize("keys", [["a", "a"], ["a", "b", "a"], ["a", None, "b"]])
def test_wait_for_disk_includes_jobs_that_other_jobs_queue(keys):
    loop, finished_keys = EventLoop(Mock(), Mock()), []

    def run_job(key, *later_keys):
        time.sleep(0.02)  # the caller is waiting by now
        finished_keys.append(key)
        if later_keys:
            loop.submit_to_disk(run_job, *later_keys, key=later_keys[0])

    loop.submit_to_disk(run_job, *keys, key=keys[0])
    loop.wait_for_disk()
    assert finished_keys == keys
    loop.close()
