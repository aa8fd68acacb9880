import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from planetree_rt.common.scheduling import raise_thread_priority
from tests.support.processes import TIMEOUT_SECONDS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the policies are Linux's")


def get_policy():
    return os.sched_getscheduler(0) & ~os.SCHED_RESET_ON_FORK


def run_on_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def wait_for_policy(policy, sleep_seconds):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while get_policy() != policy:
        assert time.monotonic() < deadline, f"the policy is {get_policy()}; expected {policy}"
        if sleep_seconds:
            time.sleep(sleep_seconds)


@pytest.fixture
def expected_policy():
    """SCHED_FIFO if this process is permitted to use it."""
    try:
        run_on_new_thread(lambda: os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(2)))
    except PermissionError:
        return os.SCHED_OTHER
    return os.SCHED_FIFO


def test_priority_is_not_inherited(expected_policy):
    def list_policies():
        raise_thread_priority()
        command = [sys.executable, "-c", "import os; print(os.sched_getscheduler(0))"]
        return get_policy(), run_on_new_thread(get_policy), int(subprocess.check_output(command))

    assert run_on_new_thread(list_policies) == (expected_policy, os.SCHED_OTHER, os.SCHED_OTHER)


def test_priority_is_suspended_while_the_thread_is_busy(expected_policy):
    def spin_then_sleep():
        raise_thread_priority()
        assert get_policy() == expected_policy
        wait_for_policy(os.SCHED_OTHER, sleep_seconds=0)
        wait_for_policy(expected_policy, sleep_seconds=0.01)

    run_on_new_thread(spin_then_sleep)


def test_thread_keeps_its_policy_without_permission(monkeypatch):
    def refuse_policy(*_):
        raise PermissionError

    monkeypatch.setattr(os, "sched_setscheduler", refuse_policy)
    assert run_on_new_thread(lambda: raise_thread_priority() or get_policy()) == os.SCHED_OTHER
