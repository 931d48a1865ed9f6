"""What the FNN and the agents learn from comparisons and demonstrations."""

import math

import gymnasium
import numpy as np
import pytest
import torch

import freshrl
from advised_agents import make_target_states
from freshrl.agents.advice import ADVISED_ACTION
from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.agents.transition_sampler import TransitionSampler
from freshrl.agents.trust import TOP_LEVEL
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader
from freshrl.contracts.messages import LabelRevisionReady
from freshrl.evaluation.jobs import run_job
from freshrl.evaluation.model_selection import ModelSelector
from freshrl.feedback.buffer import FeedbackBuffer
from freshrl.feedback.comparisons import ComparisonReward, compute_preference_logits, compute_preference_loss
from freshrl.feedback.continuous_actions import compute_imitation_loss
from freshrl.feedback.network import build_fnn
from freshrl.feedback.part_training import PartTrainer
from freshrl.inference.feedback_model import FeedbackModel
from freshrl.inference.policy import Policy
from freshrl.networks.inputs import NetworkInputs
from freshrl.storage.artifacts import Artifact, ArtifactSeries, read_best_policy
from in_process_run import collect_random_chunks, make_manifest
from labeled_steps import create_label, store_clip, store_revision

SETTINGS = {"view__frames": 1, "view__past_actions": 0, "fnn__retrain_answers": 1, "fnn__updates_per_answer": 1}
CONTINUOUS_ENV = "toy_envs:ContinuousBandit-v0"


def train_fnn(run, revision, *labels):
    run.bus_client.send(LabelRevisionReady(key=store_revision(run, revision, *labels)))
    run.trainer.step()
    return FeedbackModel.load(run.manifest, run.store).fnn


def create_comparison(run, label_id, verdict, first, second):
    """`first` and `second` are lists of (target, action)."""
    targets, actions = zip(*first, *second, strict=True)
    clip_id = store_clip(run, list(targets), actions, segments=[(0, len(first)), (len(first), len(targets))])
    return create_label(label_id, clip_id, "comparison", verdict)


def train_on_preferences(run, correct_steps, wrong_steps):
    """16 comparisons in both orders, of which one is a slip."""
    labels = [create_comparison(run, 0, "second", correct_steps, wrong_steps)]
    labels += [create_comparison(run, index, "first", correct_steps, wrong_steps) for index in range(1, 8)]
    labels += [create_comparison(run, index, "second", wrong_steps, correct_steps) for index in range(8, 16)]
    return train_fnn(run, 1, *labels)


@torch.no_grad()
def compute_rewards(run, fnn, targets, actions):
    x = NetworkInputs(make_target_states(run.manifest, targets))
    return fnn.parts["comparison"].compute_reward(x, torch.tensor(actions), run.manifest.settings.shaping).numpy()


def create_demonstration(run, rng):
    """The optimal action of `ContinuousBanditEnv`, with a slip to the upper bound in every tenth step."""
    targets = rng.integers(3, size=400)
    actions = np.where(np.arange(400) % 10, 10 * targets, 30)[:, None]
    return create_label(1, store_clip(run, targets, actions), "demonstration", "good", last_step=399)


def test_a_terminated_segment_earns_nothing_for_the_rest_of_the_other():
    mean_rewards, lengths = torch.tensor([[[1.0], [1.0]], [[-1.0], [-1.0]]]), torch.tensor([[8, 2], [8, 2]])
    assert compute_preference_logits(mean_rewards, lengths).tolist() == [[3], [-3]]


def test_the_preference_loss_is_bounded_for_a_slip_and_lowest_at_equal_returns_for_a_tie():
    losses = compute_preference_loss(torch.tensor([[-100.0, 0, 100]] * 2), p_first=torch.tensor([1, 0.5]))
    assert losses[0].tolist() == pytest.approx([-math.log(0.07), math.log(2), -math.log(0.93)])
    assert losses[1].argmin() == 1


def test_a_good_action_attracts_and_only_a_near_bad_action_repels():
    predicted, is_good = torch.tensor([[1.0], [0.1], [1.0]]), torch.tensor([True, False, False])
    assert compute_imitation_loss(predicted, torch.zeros(3, 1), is_good).tolist() == pytest.approx([0.9, 0.2, 0])


@pytest.mark.parametrize(("verdict", "expected_sign"), [("first", 1), ("second", -1)])
def test_comparisons_decide_whether_a_termination_is_good(make_run, verdict, expected_sign):
    run = make_run(**SETTINGS)
    fnn = train_fnn(run, 1, create_comparison(run, 1, verdict, [(0, 0)] * 8, [(0, 0)] * 2))
    assert compute_rewards(run, fnn, [0], [0]) == pytest.approx([0.1 * expected_sign], abs=1e-3)


def test_the_reward_of_comparisons_reaches_each_agent_and_shape_rewards(make_run, rng):
    run = make_run("toy_envs:ZeroReward-v0", **SETTINGS, learner__n_step=1, shaping__game_weight=0)
    fnn = train_on_preferences(run, [(0, 0), (1, 0), (2, 0)], [(0, 1), (1, 1), (2, 1)])
    assert ArtifactSeries(run.store, "fnn", FnnHeader).read_latest().header.comparison_labels == 16
    assert compute_rewards(run, fnn, [0, 1, 2], [0] * 3).min() > compute_rewards(run, fnn, [0, 1, 2], [1] * 3).max()

    [chunk] = collect_random_chunks(run.manifest, 1, rng)
    for is_advised in False, True:
        sampler = TransitionSampler(run.manifest.state_spec, run.manifest.settings, is_advised=is_advised)
        sampler.add_chunk("chunk", chunk)
        sampler.set_feedback_network(fnn, label_count=16)
        sample = sampler.sample(32, rng)
        with torch.no_grad():
            x, actions = NetworkInputs(sample.s_tm1), torch.from_numpy(sample.a_tm1)
            expected = fnn.parts["comparison"].compute_reward(x, actions, run.manifest.settings.shaping).numpy()
        rewards, discounts = (column.reshape(32, -1)[:, -1] for column in (sample.r_t, sample.discount_t))
        assert rewards == pytest.approx(expected, abs=1e-3)
        assert discounts.max() == pytest.approx(0.99)

    env = freshrl.shape_rewards(gymnasium.make("toy_envs:ZeroReward-v0"), run.location.run_directory)
    target = int(env.reset(seed=0)[0].argmax())
    assert env.step(1)[1] == pytest.approx(compute_rewards(run, fnn, [target], [1])[0], abs=1e-3)


def test_comparisons_order_continuous_actions_and_are_forgotten_once_withdrawn(make_run):
    run = make_run(CONTINUOUS_ENV, **SETTINGS)
    label = create_comparison(run, 1, "first", [(0, [25])] * 4, [(0, [-5])] * 4)
    assert np.diff(compute_rewards(run, train_fnn(run, 1, label), [0, 0], [[-5.0], [25.0]])) > 0.1
    assert not train_fnn(run, 2, label.model_copy(update={"weight": 0})).list_parts()


def test_a_discrete_demonstration_with_slips_trains_the_action_heads(make_run, rng):
    run, targets = make_run(**SETTINGS), rng.integers(3, size=300)
    clip_id = store_clip(run, targets, np.where(np.arange(300) % 10, targets, (targets + 1) % 3))
    fnn = train_fnn(run, 1, create_label(1, clip_id, "demonstration", "good", last_step=299))
    assert Policy(run.manifest, fnn).select_actions(make_target_states(run.manifest, [0, 1, 2])).tolist() == [0, 1, 2]


def test_a_continuous_agent_starts_as_the_demonstration_only_at_high_trust(make_run, rng):
    run = make_run(CONTINUOUS_ENV, **SETTINGS)
    fnn, states = train_fnn(run, 1, create_demonstration(run, rng)), make_target_states(run.manifest, [0, 1, 2])
    assert Policy.load(run.manifest, run.store, "fnn").select_actions(states)[:, 0] == pytest.approx(
        [0, 10, 20], abs=1.5
    )

    trainer = OffPolicyTrainer(create_agent(run.manifest.state_spec, run.manifest.settings), rng)
    unadvised_actions = Policy.from_weights(run.manifest, trainer.export_policy()).select_actions(states)
    trainer.set_feedback_network(fnn, label_count=1)
    policy = Policy.from_weights(run.manifest, trainer.export_policy())
    assert policy.trust_level == TOP_LEVEL
    assert policy.select_actions(states)[:, 0] == pytest.approx([0, 10, 20], abs=2)
    assert policy.select_actions(states, trust_levels=np.zeros(3, int)) == pytest.approx(unadvised_actions)

    trainer.add_chunk("chunk", collect_random_chunks(run.manifest, 1, rng)[0])
    trainer.update()
    x = trainer.get_next_batch().s_tm1
    torch.testing.assert_close(x[ADVISED_ACTION][:, :1], fnn.parts["continuous_action"](x), atol=1e-2, rtol=0)


def test_with_the_reward_hidden_the_fnn_selects_the_best_policy_whatever_the_score(make_run, rng):
    run = make_run(CONTINUOUS_ENV, **SETTINGS, shaping__game_weight=0, actor__validation_episodes=2)
    train_fnn(
        run, 1, create_comparison(run, 1, "first", [(0, [30]), (1, [30]), (2, [30])], [(0, [10]), (1, [10]), (2, [10])])
    )
    weights = OffPolicyTrainer(create_agent(run.manifest.state_spec, run.manifest.settings), rng).export_policy()
    selector, best_scores = ModelSelector(run.manifest, run.store, run.database), {}
    for version, bias in enumerate([0, 9, 0], 1):  # the actions are about 10, which scores higher, and 30
        header = PolicyHeader(epoch=1, version=version, steps=0, updates=0)
        run_job(selector.validate(Artifact("", header, weights | {"policy_layers.3.bias": np.float32([bias])})))
        best_header = read_best_policy(run.store).header
        best_scores[best_header.version] = best_header.score
    selector.close()
    assert list(best_scores) == [1, 2]
    assert best_scores[2] < best_scores[1]


@pytest.mark.parametrize(
    ("env_name", "label_count", "is_reinitialized"),
    [("SlowImage-v0", 19, False), ("SlowImage-v0", 24, True), ("SlowImage-v0", 25, False), ("Rewarded-v0", 25, True)],
)
def test_a_part_on_images_is_reinitialized_only_while_it_has_few_labels(rng, env_name, label_count, is_reinitialized):
    manifest = make_manifest(f"toy_envs:{env_name}")
    fnn = build_fnn(manifest.state_spec, manifest.settings.fnn)
    (part := fnn.add_part(ComparisonReward)).initial_label_count.fill_(10)
    trainer = PartTrainer(fnn, FeedbackBuffer(fnn.spec, fnn.settings), rng, is_pretrained=False, is_stopping=bool)
    assert trainer._needs_reinitialization(part, label_count) == is_reinitialized
