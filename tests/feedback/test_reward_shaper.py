"""The learner and `shape_rewards` apply the same terms."""

import gymnasium as gym
import numpy as np
import pytest

import freshrl
from freshrl.actor.behavior_policy import ActionSelection
from freshrl.actor.segment_builder import SegmentBuilder, build_chunk
from freshrl.agents.transition_sampler import TransitionSampler
from freshrl.contracts.artifacts import FnnHeader
from freshrl.contracts.experience import ChunkHeader
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.feedback.network import build_fnn
from freshrl.networks.weights import export_weights, load_weights
from freshrl.runs import overrides
from freshrl.storage.artifacts import ArtifactSeries
from in_process_run import DQN_SETTINGS

RIGHT, LABEL_COUNT, STEP_COUNT = 1, 500, 120
PAPER_OVERRIDES = {
    name.replace(".", "__"): value for name, value in overrides.collect_overrides("skiing", "paper").items()
}
PAPER_OVERRIDES |= {"learner__replay_steps": 4000, "learner__warmup_steps": 100, "fnn__heads": "linear"}


def compute_wrapper_and_learner_rewards(run):
    """Return the wrapper's and the learner's rewards for repeating RIGHT, with an FNN that always predicts RIGHT."""
    manifest, fnn = run.manifest, build_fnn(run.manifest.state_spec, run.manifest.settings.fnn)
    arrays = {name: 0 * array for name, array in export_weights(fnn).items()} | {"has_labels": np.array([True, False])}
    arrays["action_heads.bias"][RIGHT::3] = 9
    arrays |= {"answerability_head.bias": np.ones(2, np.float32)} if fnn.answerability_head else {}
    load_weights(fnn, arrays)
    header = FnnHeader(version=1, revision=1, action_labels=LABEL_COUNT, state_labels=0)
    ArtifactSeries(run.store, "fnn", FnnHeader).put(1, 1, header, arrays)

    env = gym.make("ALE/Skiing-v5", frameskip=1, repeat_action_probability=0)
    env, segment_builder = (
        freshrl.shape_rewards(env, run.location.run_directory),
        SegmentBuilder(EpisodeRunner(manifest.state_spec, seed=0), None),
    )
    env.reset(seed=0)
    wrapper_rewards = [env.step(RIGHT)[4]["feedback_reward"] for _ in range(STEP_COUNT)]
    for _ in range(STEP_COUNT):
        segment_builder.step(ActionSelection(RIGHT, RIGHT, 0, False))
    chunk = build_chunk(ChunkHeader(policy_version=0, fnn_version=0, episodes=[]), [segment_builder], manifest.env)
    sampler = TransitionSampler(manifest.state_spec, manifest.settings)
    sampler.add_chunk("chunk", chunk)
    sampler.set_feedback_network(fnn, LABEL_COUNT)
    return wrapper_rewards, sampler.compute_feedback_rewards(
        sampler.replay.get_n_step_indices(np.flatnonzero(chunk.is_transition), 1)
    )[:, 0].tolist()


@pytest.mark.parametrize("crop", [True, False])
def test_the_wrapper_applies_the_decay_and_the_standstill_penalty(make_run, crop):
    settings = DQN_SETTINGS | {
        "shaping__game_weight": 0,
        "shaping__centre": False,
        "shaping__half_life_labels": LABEL_COUNT,
    }
    wrapper_rewards, learner_rewards = compute_wrapper_and_learner_rewards(
        make_run("skiing", view__crop=crop, **settings)
    )
    assert wrapper_rewards == pytest.approx(learner_rewards)
    assert (wrapper_rewards[3], wrapper_rewards[-1]) == pytest.approx((0.2 / 2, -1))


def test_the_papers_penalty_against_cycling_ignores_skiings_clock(make_run):
    wrapper_rewards, learner_rewards = compute_wrapper_and_learner_rewards(
        make_run("skiing", **PAPER_OVERRIDES | {"shaping__game_weight": 0})
    )
    assert wrapper_rewards == pytest.approx(learner_rewards)
    assert learner_rewards[:5] + learner_rewards[-20:] == pytest.approx([0.2] * 5 + [0] * 20)
