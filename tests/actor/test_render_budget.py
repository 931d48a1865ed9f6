"""Recording plans, for a render duration that an injected clock sets."""

from itertools import count

import pytest

from freshrl.actor.render_budget import RenderBudget
from freshrl.contracts.messages import RecordingRequest
from freshrl.envs.episode_runner import EpisodeRunner
from in_process_run import make_manifest


def plan_recording(env_name, frame_seconds, is_privileged, **settings):
    manifest = make_manifest(
        f"clip_envs:{env_name}-v0", actor__envs=16, actor__chunk_steps=64, learner__replay_steps=200_000, **settings
    )
    budget = RenderBudget(manifest, clock=count(step=frame_seconds).__next__)
    runners = [EpisodeRunner(manifest.state_spec, seed=0)] * 16
    plan = budget.plan_recording(RecordingRequest(include_privileged_state=is_privileged), runners)
    return plan.step_count, len(plan.env_indices), plan.frame_interval


@pytest.mark.parametrize(
    ("env_name", "frame_seconds", "is_privileged", "expected_plan"),
    [
        ("Large", 1 / 8192, False, (64, 16, 1)),
        ("Large", 1 / 8192, True, (64, 16, 1)),
        ("Large", 1 / 256, False, (64, 4, 1)),  # 15 steps a second allow no lower frame rate
        ("Large", 1 / 256, True, (64, 16, 4)),
        ("Fast", 1 / 8192, False, (240, 16, 4)),
        ("Fast", 1 / 8, False, (240, 1, 12)),
        ("Fast", 1 / 8, True, (64, 1, 8)),
    ],
)
def test_a_plan_lowers_the_frame_rate_before_the_env_count(env_name, frame_seconds, is_privileged, expected_plan):
    assert plan_recording(env_name, frame_seconds, is_privileged) == expected_plan


def test_zero_render_seconds_disables_the_limit():
    assert plan_recording("Large", 1, True, actor__render_seconds=0) == (64, 16, 1)


def test_slow_steps_raise_the_budget():
    manifest, now = make_manifest("clip_envs:Large-v0", actor__envs=16, actor__chunk_steps=64), [0]

    def advance_clock():
        now[0] += 1 / 256
        return now[0]

    budget, runners = RenderBudget(manifest, advance_clock), [EpisodeRunner(manifest.state_spec, seed=0)] * 16
    with budget.measure_chunk():
        now[0] += 2
    assert budget.plan_recording(RecordingRequest(include_privileged_state=True), runners).frame_interval == 2
