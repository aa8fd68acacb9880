import sys
import time
from contextlib import closing
from queue import SimpleQueue

import pytest

from planetree_rt.server.services.trainer_client import Job, TrainerClient
from planetree_rt.server.services.trainer_worker import warm_up_kernels

TIMEOUT_SECONDS = 120
AUDIO_MODULE = "planetree_trainer.sounds.hit_training"


def is_module_loaded(progress, name):
    return name in sys.modules


def wait_for_file(progress, started_path, awaited_path):
    started_path.touch()
    while not awaited_path.exists():
        progress("Waiting", 0)
        time.sleep(0.01)
    return "resumed"


def create_file(progress, path):
    path.touch()
    return "created"


@pytest.fixture(scope="module")
def trainer():
    with closing(TrainerClient(lambda: None)) as client:
        yield client


def run_job(trainer, function, *arguments):
    results = SimpleQueue()
    trainer.submit_job(Job(function, arguments, results.put))
    return results.get(timeout=TIMEOUT_SECONDS)


def test_urgent_job_interrupts_preemptible_job_which_restarts(trainer, tmp_path):
    results, started_path, awaited_path = SimpleQueue(), tmp_path / "started", tmp_path / "awaited"
    arguments = started_path, awaited_path
    trainer.submit_job(Job(wait_for_file, arguments, results.put, is_preemptible=True))
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not started_path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert run_job(trainer, create_file, awaited_path) == "created"
    assert results.get(timeout=TIMEOUT_SECONDS) == "resumed"


def test_warm_up_trains_audio_model_on_request(trainer):
    assert run_job(trainer, is_module_loaded, AUDIO_MODULE) is False
    trainer.request_warm_up("audio")
    results = SimpleQueue()  # jobs of equal priority run in order
    trainer.submit_job(Job(warm_up_kernels, (), results.put, is_preemptible=True))
    assert results.get(timeout=TIMEOUT_SECONDS) is None
    assert run_job(trainer, is_module_loaded, AUDIO_MODULE) is True
    assert run_job(trainer, warm_up_kernels, "audio") is None  # otherwise an InputError
