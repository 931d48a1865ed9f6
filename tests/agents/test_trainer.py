import numpy as np
import pytest
import torch

from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.contracts.array_dict import VECTOR
from freshrl.feedback.network import build_fnn
from freshrl.feedback.prediction import predict_gated
from freshrl.networks.device import create_worker_thread
from freshrl.networks.inputs import NetworkInputs
from in_process_run import DQN_SETTINGS, collect_random_chunks, make_manifest


def create_trainer(manifest, chunk, prefetcher=None):
    torch.manual_seed(0)
    trainer = OffPolicyTrainer(
        create_agent(manifest.state_spec, manifest.settings), np.random.default_rng(1), prefetcher
    )
    trainer.add_chunk("only", chunk)
    return trainer


def test_prefetching_does_not_change_plain_dqn_updates(rng):
    manifest = make_manifest(**DQN_SETTINGS, learner__double=False, learner__dueling=False)
    [chunk] = collect_random_chunks(manifest, 1, rng)
    synchronous, prefetching = create_trainer(manifest, chunk), create_trainer(manifest, chunk, create_worker_thread(1))
    for _ in range(14):
        synchronous.update()
        prefetching.update()
    torch.testing.assert_close(prefetching.online_network.state_dict(), synchronous.online_network.state_dict())
    assert not any(name.startswith("value") for name in synchronous.online_network.state_dict())


@pytest.mark.parametrize("prefetching", [False, True])
def test_new_fnn_discards_previously_sampled_batches(rng, prefetching):
    manifest = make_manifest(**DQN_SETTINGS)
    trainer = create_trainer(
        manifest, *collect_random_chunks(manifest, 1, rng), create_worker_thread(1) if prefetching else None
    )
    trainer.update()
    for action in 1, 2:
        fnn = build_fnn(manifest.state_spec, manifest.settings.fnn)
        fnn.has_labels.fill_(True)
        fnn.action_heads.bias.data[action::3] = fnn.answerability_head.bias.data[0] = 99
        trainer.set_feedback_network(fnn, label_count=1)
        for _ in range(9):
            batch = trainer.get_next_batch()
            assert (batch.fnn_action == action).all() and (batch.fnn_weight == 1).all()


def test_prediction_cache_matches_current_fnn_after_replay_wraps(rng):
    manifest = make_manifest(actor__envs=4, learner__replay_steps=1000, learner__warmup_steps=10)
    trainer, fnn = (
        OffPolicyTrainer(create_agent(manifest.state_spec, manifest.settings), rng),
        build_fnn(manifest.state_spec, manifest.settings.fnn),
    )
    fnn.has_labels.fill_(True)
    trainer.add_chunk("first", *collect_random_chunks(manifest, 1, rng))
    replay, advised_actions = trainer.replay, set()
    mean_logits = fnn(NetworkInputs(replay.get_states(np.flatnonzero(replay.is_transition)))).action.mean(0)
    fnn.action_heads.bias.data -= mean_logits.detach().flatten()  # so that its advice differs between states
    trainer.set_feedback_network(fnn, label_count=1)
    for index, chunk in enumerate(collect_random_chunks(manifest, 9, rng)):
        trainer.add_chunk(str(index), chunk)
        trainer.sampler.sample(256, rng)
        rows = np.flatnonzero(replay.is_transition) + 1
        expected = predict_gated(fnn, NetworkInputs(replay.get_states(rows)), manifest.settings.shaping)
        assert trainer.sampler.predictions.get_predictions(rows).action.tolist() == expected.action.tolist()
        advised_actions |= set(expected.action.tolist())
    assert len(advised_actions) > 1 and "0" not in replay


def test_expected_target_uses_current_exploration_rate(rng):
    rates = {"actor__epsilon_low": 0.1, "actor__epsilon_high": 0.1, "actor__anneal_steps": 319}
    manifest = make_manifest(**DQN_SETTINGS, learner__update="expected", **rates)
    trainer, alphas = create_trainer(manifest, *collect_random_chunks(manifest, 1, rng)), []
    for trainer.update_count in 0, 10, 20:  # of 16 steps each; all of replay was collected at exploration rate 1
        trainer._discard_batches()
        alphas.append(trainer.get_next_batch().alpha[0].item())
    assert alphas == pytest.approx([1, 0.55, 0.1], abs=0.005)


def test_ema_network_is_moving_average_of_online_network(rng):
    manifest = make_manifest(**DQN_SETTINGS, learner__average_updates=2)
    trainer, biases = create_trainer(manifest, *collect_random_chunks(manifest, 1, rng)), []
    for _ in range(3):
        trainer.update()
        biases.append(trainer.online_network.advantage.bias.detach().clone())
    torch.testing.assert_close(trainer.ema_network.advantage.bias, biases[0] / 4 + biases[1] / 4 + biases[2] / 2)
    assert torch.equal(
        trainer.ema_network.encoder.inputs[VECTOR].mean, trainer.online_network.encoder.inputs[VECTOR].mean
    )


@pytest.mark.parametrize(("keep_moving", "penalty", "expected_penalty"), [(True, 2, 2), (True, 0, 0), (False, 2, 0)])
def test_stationary_step_is_penalized_and_not_advised_only_with_keep_moving(
    rng, keep_moving, penalty, expected_penalty
):
    manifest = make_manifest(
        **DQN_SETTINGS, shaping__standstill_charge=penalty, shaping__game_weight=0, shaping__lambda_a=0
    )
    manifest = manifest.model_copy(update={"env": manifest.env.model_copy(update={"keep_moving": keep_moving})})
    [chunk] = collect_random_chunks(manifest, 1, rng)
    chunk.frames[VECTOR][6:8] = chunk.frames[VECTOR][5]  # the steps from rows 5 and 6 change nothing
    trainer, fnn, rows = (
        create_trainer(manifest, chunk),
        build_fnn(manifest.state_spec, manifest.settings.fnn),
        np.arange(4, 9),
    )
    fnn.has_labels[0] = True
    fnn.action_heads.bias.data[::3] = fnn.answerability_head.bias.data[0] = 99
    trainer.set_feedback_network(fnn, label_count=1)
    assert trainer.sampler.compute_feedback_rewards(trainer.replay.get_n_step_indices(rows, 1))[:, 0].tolist() == [
        0,
        -expected_penalty,
        -expected_penalty,
        0,
        0,
    ]
    assert trainer.sampler.predictions.get_predictions(rows).is_action_confident.tolist() == [
        True,
        True,
        not expected_penalty,
        not expected_penalty,
        True,
    ]
