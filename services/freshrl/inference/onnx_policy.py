"""One call of `Policy.predict` as a module that ONNX can express. B is the batch size."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from freshrl.agents.advice import ACTION_REWARD, ADVISED_ACTION, TRUST_LEVEL, predict_advised_action
from freshrl.agents.base import AgentNetwork
from freshrl.agents.registry import create_agent
from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS
from freshrl.contracts.experience import NO_ACTION
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.state_spec import ArraySpec
from freshrl.envs.actions import to_user_action
from freshrl.envs.observation_converter import format_path
from freshrl.feedback.network import FeedbackNetwork
from freshrl.feedback.prediction import compute_action_reward
from freshrl.inference.onnx_preprocessing import FrameEncoder
from freshrl.inference.policy import Policy
from freshrl.inference.spaces import get_public_keys
from freshrl.inference.user_env import create_run_codec, find_emulator_actions
from freshrl.networks.inputs import IS_UNCHANGED
from freshrl.networks.weights import export_weights, load_weights

EPISODE_START = "episode_start"


class PolicyStep(nn.Module):
    """`forward` takes the tensors of `input_specs`, and returns those of `output_names`."""

    def __init__(self, policy: Policy) -> None:
        super().__init__()
        manifest = self._manifest = policy.manifest
        spec = self._spec = manifest.state_spec
        self.frame_encoder = FrameEncoder(create_run_codec(spec))
        self.network = _copy_without_acceleration(policy.network, manifest)
        fnn = policy.fnn if policy.fnn and policy.fnn.has_action_labels else None
        self.fnn = _copy_without_acceleration(fnn, manifest) if fnn else None
        self._trust_level = policy.trust_level if policy.is_advised else None
        if not spec.env.bounds:
            actions = find_emulator_actions(spec.env) or [to_user_action(spec.env, i) for i in range(spec.action_count)]
            self._user_actions = torch.from_numpy(np.array(actions, spec.env.user_action_space.dtype))

        state_specs = {
            key: ArraySpec((spec.stack_size, *shape), dtype) for key, (shape, dtype) in spec.frame_specs.items()
        }
        if spec.history_length:
            state_specs[PAST_ACTIONS] = ArraySpec((spec.history_length,), "int64")
        self._state_names = {key: name for key, name in get_public_keys(spec).items() if key in state_specs}
        self._entry_names = {path: format_path(("observation", *path)) for path in self.frame_encoder.input_specs}
        self.input_specs = {
            **{name: self.frame_encoder.input_specs[path] for path, name in self._entry_names.items()},
            EPISODE_START: ArraySpec((), "bool"),
            **{name: state_specs[key] for key, name in self._state_names.items()},
        }
        self.state_outputs = {name: f"next_{name}" for name in self._state_names.values()}
        """The output that each state input takes in the next call."""
        self.output_names = ["action", *self.state_outputs.values()]

    def forward(self, tensors: list[Tensor]) -> list[Tensor]:
        inputs = dict(zip(self.input_specs, tensors, strict=True))
        frames = self.frame_encoder({path: inputs[name] for path, name in self._entry_names.items()})
        is_first, stacks = inputs[EPISODE_START], {}
        for key, frame in frames.items():
            stack = torch.cat([inputs[self._state_names[key]].float(), frame[:, None]], 1)[:, 1:]
            stacks[key] = torch.where(is_first.reshape(-1, *[1] * frame.ndim), frame[:, None], stack)
        states = {key: stack.to(torch.uint8) if key == IMAGE else stack for key, stack in stacks.items()}
        x = {key: state.flatten(1, -3) if key == IMAGE else state for key, state in states.items()}
        if PAST_ACTIONS in inputs:
            x[PAST_ACTIONS] = torch.where(is_first[:, None], NO_ACTION, inputs[PAST_ACTIONS])
            x[IS_UNCHANGED] = _compare_frames(stacks, 0, -1)
        if self._trust_level is not None:
            x[TRUST_LEVEL] = torch.full_like(is_first, self._trust_level, dtype=torch.int64)
            x[ACTION_REWARD] = self._predict_action_rewards(x, stacks)
            if self._spec.env.bounds:
                x[ADVISED_ACTION] = self._predict_advised_actions(x)
        actions = self.network.select_actions(x)
        if PAST_ACTIONS in inputs:
            states[PAST_ACTIONS] = torch.cat([x[PAST_ACTIONS], actions[:, None]], 1)[:, 1:]
        return [self._to_user_actions(actions), *(states[key] for key in self._state_names)]

    def _predict_advised_actions(self, x: Mapping[str, Tensor]) -> Tensor:
        if isinstance(self.fnn, FeedbackNetwork):
            return predict_advised_action(self.fnn, x)
        return torch.zeros(x[TRUST_LEVEL].shape[0], self._spec.action_count + 1)

    def _predict_action_rewards(self, x: Mapping[str, Tensor], stacks: dict[str, Tensor]) -> Tensor:
        spec, settings = self._spec, self._manifest.settings.shaping
        if spec.env.bounds or not isinstance(self.fnn, FeedbackNetwork):
            return torch.zeros(x[TRUST_LEVEL].shape[0], spec.action_count)
        rewards = compute_action_reward(self.fnn(x), self.fnn.has_labels, settings)[:, : spec.action_count]
        if spec.env.keep_moving and settings.standstill_charge > 0 and spec.stack_size > 1:
            is_stationary = _compare_frames(spec.crop_to_playfield(stacks), -2, -1)  # type: ignore[arg-type]
            return rewards * ~is_stationary[:, None]
        return rewards

    def _to_user_actions(self, actions: Tensor) -> Tensor:
        env = self._spec.env
        if not env.bounds:
            return self._user_actions.index_select(0, actions)
        low, high = torch.tensor(env.bounds, dtype=torch.float64).T
        clipped = actions.double().maximum(low).minimum(high)
        return clipped.to(getattr(torch, env.user_action_space.dtype)).reshape(-1, *env.user_action_space.shape)


def _compare_frames(stacks: Mapping[str, Tensor], first_index: int, second_index: int) -> Tensor:
    """Whether two frames of each stack are equal. -> [B]"""
    differences = [(stack[:, first_index] - stack[:, second_index]).flatten(1) for stack in stacks.values()]
    return torch.cat(differences, 1).abs().amax(1) == 0


def _copy_without_acceleration(
    network: AgentNetwork | FeedbackNetwork, manifest: RunManifest
) -> AgentNetwork | FeedbackNetwork:
    spec, settings = manifest.state_spec, manifest.settings
    is_fnn = isinstance(network, FeedbackNetwork)
    copy = FeedbackNetwork(spec, settings.fnn) if is_fnn else create_agent(spec, settings).create_network()
    load_weights(copy, export_weights(network))
    return copy
