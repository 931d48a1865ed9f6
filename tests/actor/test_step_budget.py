from itertools import count

import pytest

from freshrl.actor import rollout_worker
from freshrl.actor.rollout_worker import CALIBRATION_STEPS, RolloutWorker
from freshrl.actor.step_budget import StepBudget
from freshrl.contracts.messages import RecordingRequest
from freshrl.contracts.settings import ActorSettings
from in_process_run import make_manifest


@pytest.mark.parametrize(
    ("step_seconds", "chunk_seconds", "expected_count"), [(1 / 256, 4, 16), (1 / 32, 4, 2), (1, 4, 1), (1, 0, 16)]
)
def test_a_chunk_steps_as_many_environments_as_fit(step_seconds, chunk_seconds, expected_count):
    budget = StepBudget(ActorSettings(envs=16, chunk_steps=64, chunk_seconds=chunk_seconds))
    assert budget.select_envs() == list(range(16))
    budget.record_step(step_seconds)
    selections = [budget.select_envs() for _ in range(16 // expected_count)]
    assert {len(indices) for indices in selections} == {expected_count}
    assert sorted(index for indices in selections for index in indices) == list(range(16))


def test_a_slow_environment_yields_small_chunks_with_full_length_recordings(rng, monkeypatch):
    monkeypatch.setattr(rollout_worker, "perf_counter", count(step=1 / 32).__next__)
    worker = RolloutWorker(make_manifest("clip_envs:Large-v0", actor__envs=16, actor__chunk_steps=64), rng)
    for expected_step_count in 2 * 64 + 14 * CALIBRATION_STEPS, 2 * 64:
        chunk, recordings = worker.collect_chunk(RecordingRequest(include_privileged_state=True))
        assert chunk.is_transition.sum() == expected_step_count
        assert sum(len(recording.actions) for recording in recordings) >= 64
