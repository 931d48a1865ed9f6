import numpy as np
import pytest

from credit_grants import grant_recordings, grant_rollouts
from freshrl.actor.behavior_policy import BehaviorPolicy
from freshrl.actor.service import MAX_CHUNKS_WITHOUT_LEARNER
from freshrl.agents.dqn import QNetwork
from freshrl.contracts.array_dict import PAST_ACTIONS, VECTOR
from freshrl.contracts.experience import Recording, StepSnapshot
from freshrl.contracts.messages import RecordingReady
from freshrl.contracts.serialization import split_blobs
from freshrl.feedback.network import build_fnn
from freshrl.networks.weights import export_weights
from in_process_run import DQN_SETTINGS, make_manifest


def test_an_actor_collects_one_chunk_per_credit_and_is_otherwise_idle(make_run):
    run = make_run()
    for limit, expected_chunk_count in (0, 0), (2, 1), (2, 2), (2, 2), (3, 3):
        grant_rollouts(run, run.actor, limit)
        run.actor.step()
        assert len(run.store.list_keys("chunks")) == expected_chunk_count
    assert run.store.list_keys("footage") == []


@pytest.mark.parametrize("is_privileged", [False, True])
def test_an_actor_records_without_a_learner_and_stores_privileged_state_only_on_request(make_run, is_privileged):
    run, recordings = make_run("bowling", actor__envs=1), []
    grant_recordings(run, run.actor, is_privileged=is_privileged)
    run.actor.step()
    run.bus_client.drain(
        RecordingReady, lambda message: recordings.append(Recording.from_bytes(run.store.get(message.key)))
    )
    [recording] = recordings
    snapshot = StepSnapshot.from_bytes(split_blobs(recording.snapshots, recording.snapshot_ends)[31])
    assert snapshot.picture.shape == (210, 160, 3)
    assert (len(snapshot.ram), snapshot.header.info is not None) == (128 * is_privileged, is_privileged)


def test_a_new_actor_loads_the_latest_policy_from_the_store(make_run):
    run = make_run()
    run.learner.close()
    grant_rollouts(run, run.actor)
    run.actor.step()
    assert (
        run.read_chunk(*run.store.list_keys("chunks")).header.policy_version
        == run.run_stats.get_counters().policy_version
        > 0
    )


@pytest.mark.parametrize("max_hold_steps", [1, 6])
def test_each_step_records_its_own_exploration(rng, max_hold_steps):
    manifest = make_manifest(
        **DQN_SETTINGS,
        actor__epsilon_low=0.001,
        actor__epsilon_high=1,
        actor__anneal_steps=99,
        actor__longest_hold=max_hold_steps,
    )
    behavior_policy, q_weights, fnn_weights = (
        BehaviorPolicy(manifest, rng),
        export_weights(QNetwork(manifest.state_spec)),
        export_weights(build_fnn(manifest.state_spec, manifest.settings.fnn)),
    )
    q_weights["advantage.bias"][1], fnn_weights["action_heads.bias"][2::3], fnn_weights["has_labels"][0] = 99, 99, True
    behavior_policy.load_policy_weights(q_weights)
    behavior_policy.load_fnn_weights(fnn_weights)
    behavior_policy.anneal_exploration(49)
    view = manifest.settings.view
    states = {
        VECTOR: np.zeros((4, view.frames, 5), np.float32),
        PAST_ACTIONS: np.zeros((4, view.past_actions), np.int16),
    }
    action, greedy, epsilon, guided = np.array([behavior_policy.select_actions(states) for _ in range(3000)]).T
    assert (guided[:, 0].tolist(), greedy[:, 0].tolist()) == ([0, 1, 0, 1], [1, 2, 1, 2])
    assert epsilon[:, 0] == pytest.approx([0.5005, 0.01, 0.55, 1])
    assert (action != greedy).mean(1) == pytest.approx(epsilon[:, 0] * 2 / 3, abs=0.05)
    assert ((action[3, 1:] == action[3, :-1]).mean() > 0.5) == (max_hold_steps > 1)


def test_chunk_count_is_bounded_without_a_learner(make_run):
    run = make_run()
    for limit in range(1, MAX_CHUNKS_WITHOUT_LEARNER + 4):
        grant_recordings(run, run.actor, limit)
        assert run.actor.step()
    assert len(run.store.list_keys("chunks")) == MAX_CHUNKS_WITHOUT_LEARNER
