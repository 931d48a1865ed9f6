import numpy as np
import pytest
import torch

from freshrl.agents.dqn import QNetwork
from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import OffPolicyTrainer
from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS, VECTOR, stack_arrays
from freshrl.contracts.labels import Label
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.preprocessing import preprocess_observation
from freshrl.feedback.buffer import FeedbackBuffer, LabeledExample
from freshrl.feedback.network import build_fnn
from freshrl.feedback.training import FeedbackNetworkTrainer, compute_example_losses
from freshrl.networks.augmentation import mirror_states, shift_frames
from freshrl.networks.inputs import IS_UNCHANGED, NetworkInputs
from freshrl.networks.weights import export_weights, load_weights
from freshrl.runs import overrides
from in_process_run import DQN_SETTINGS, collect_random_chunks, make_manifest


def make_example(manifest, light, action, verdict, kind="action", mask=(1,) * 10):
    view = manifest.settings.view
    frames = np.tile(np.eye(5, dtype=np.float32)[light], (view.frames, 1))
    label = Label(id=0, clip="0" * 32, step=0, kind=kind, verdict=verdict, mask=mask, weight=1)
    return LabeledExample({VECTOR: frames, PAST_ACTIONS: np.zeros(view.past_actions, np.int16)}, action, label)


def make_buffer(manifest, examples):
    buffer = FeedbackBuffer(manifest.state_spec, manifest.settings.fnn)
    for id_, entry in enumerate(examples):
        buffer.put(entry._replace(label=entry.label.model_copy(update={"id": id_})), revision=1)
    return buffer


def make_inputs(examples):
    return NetworkInputs(stack_arrays([example.state for example in examples]))


@pytest.mark.parametrize(
    ("kind", "verdict", "action_heads", "state_heads"),
    [("action", "good", [0, 3], []), ("state", "bad", [], [0, 3]), ("action", "unsure", [], [])],
)
def test_a_label_trains_only_the_heads_of_its_kind_and_mask(kind, verdict, action_heads, state_heads):
    manifest = make_manifest()
    batch = [make_example(manifest, 0, 1, verdict, kind, mask=[1, 0, 0, 1] + [0] * 6)]
    fnn = build_fnn(manifest.state_spec, manifest.settings.fnn)
    buffer = make_buffer(manifest, batch)
    compute_example_losses(
        fnn(make_inputs(batch)), buffer, np.arange(1), np.array([1]), np.zeros(1, np.float32)
    ).sum().backward()
    assert fnn.action_heads.bias.grad.view(10, 3).any(1).nonzero().flatten().tolist() == action_heads
    assert fnn.state_heads.bias.grad.nonzero().flatten().tolist() == state_heads


@pytest.mark.parametrize("heads", ["linear", "deep"])
def test_fnn_infers_best_action_from_bad_labels_and_copy_matches_on_single_state(rng, heads):
    manifest = make_manifest(fnn__heads=heads)
    examples = [
        make_example(manifest, light, action, "bad") for light in range(3) for action in range(3) if action != light
    ]
    trainer, copy = (
        FeedbackNetworkTrainer(manifest.state_spec, manifest.settings.fnn, rng),
        build_fnn(manifest.state_spec, manifest.settings.fnn),
    )
    trainer.fit(make_buffer(manifest, examples), new_count=40)
    load_weights(copy, export_weights(trainer.fnn))
    logits = trainer.fnn(make_inputs(examples)).action
    assert logits.mean(1).argmax(1).tolist() == [0, 0, 1, 1, 2, 2]
    torch.testing.assert_close(copy(make_inputs(examples[:1])).action, logits[:1], atol=1e-3, rtol=1e-3)
    assert copy.has_labels.tolist() == [True, False]


def test_state_is_unchanged_only_if_no_pixel_changed():
    frames = np.zeros((3, 2, 10, 10), np.uint8)
    frames[1, 1, 0, 0], frames[2, 1] = 1, 255
    is_unchanged = NetworkInputs({IMAGE: frames, PAST_ACTIONS: np.zeros((3, 8), np.int16)})[IS_UNCHANGED]
    assert is_unchanged.tolist() == [True, False, False]


def test_shift_applies_same_horizontal_offset_to_whole_stack(rng):
    frames = np.zeros((200, 2, 9, 9), np.uint8)
    frames[:, :, 4, 4] = 1
    _, _, rows, columns = np.nonzero(shift_frames(frames, (0, 2), rng))
    assert (set(rows), set(columns)) == ({4}, {2, 3, 4, 5, 6})
    assert (columns[::2] == columns[1::2]).all()


def test_a_mirror_swaps_the_frames_the_history_and_the_action_together():
    states = {IMAGE: np.tile(np.uint8([1, 2, 3]), (2, 1, 1, 1)), PAST_ACTIONS: np.int16([[-1, 0, 1, 2]] * 2)}
    flipped, [actions] = mirror_states(states, [np.array([1, 1])], [0, 2, 1], np.array([True, False]))
    assert flipped[IMAGE][:, 0, 0].tolist() == [[3, 2, 1], [1, 2, 3]]
    assert (flipped[PAST_ACTIONS].tolist(), actions.tolist()) == ([[-1, 0, 2, 1], [-1, 0, 1, 2]], [2, 1])
    assert states[IMAGE][0, 0, 0].tolist() == [1, 2, 3]  # the learner's targets were computed from these


@pytest.mark.parametrize("agent_settings", [DQN_SETTINGS, {}], ids=["dqn", "advised_dqn"])
@pytest.mark.parametrize("trunk", ["small", "nature"])
@pytest.mark.parametrize("device_type", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_restored_trainer_makes_same_update_as_original(rng, agent_settings, trunk, device_type):
    manifest = make_manifest("bowling", **agent_settings | {"learner__batch": 128}, view__trunk=trunk, actor__envs=1)
    [chunk] = collect_random_chunks(manifest, 1, rng)
    generators = [np.random.default_rng(1), np.random.default_rng(2)]
    original, restored = (
        OffPolicyTrainer(create_agent(manifest.state_spec, manifest.settings), generator) for generator in generators
    )
    for trainer in original, restored:
        trainer.add_chunk("only", chunk)
    for _ in range(4):
        original.update()
    restored.load_checkpoint(original.export_checkpoint(), original.update_count)
    generators[1].bit_generator.state = generators[0].bit_generator.state
    original.update()
    restored.update()
    assert restored.online_network.encoder.inputs[IMAGE].mean.device.type == device_type
    saved = restored.export_checkpoint()
    for name, array in original.export_checkpoint().items():
        np.testing.assert_allclose(saved[name], array, atol=1e-6, err_msg=name)


def test_paper_preset_masks_score_for_fnn_but_not_for_agent():
    env_spec = make_manifest("bowling").env
    settings = overrides.build_settings(env_spec, overrides.collect_overrides("bowling", "paper"))
    spec = StateSpec(env_spec, settings.view)
    screen = EpisodeRunner(spec, seed=0).env.observation[IMAGE]
    scoreless = screen.copy()
    scoreless[:40] = 0
    frames = np.stack(
        [[preprocess_observation({IMAGE: rgb_frame}, spec)[IMAGE]] * 4 for rgb_frame in (screen, scoreless)]
    )
    inputs = NetworkInputs({IMAGE: frames, PAST_ACTIONS: np.zeros((2, 0), np.int16)})
    q, fnn_features = QNetwork(spec).encoder(inputs), build_fnn(spec, settings.fnn).encoder(inputs)
    assert q.shape == (2, 3136)  # 64 maps of 7x7, as in DQN
    assert not torch.equal(*q) and torch.equal(*fnn_features)
