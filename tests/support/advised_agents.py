"""Networks with hand-set weights, for the toy environments whose observation starts with a one-hot target."""

import numpy as np
import torch

from freshrl.agents.registry import create_agent
from freshrl.contracts.array_dict import PAST_ACTIONS, VECTOR
from freshrl.contracts.experience import TrustTrial
from freshrl.feedback.network import build_fnn


@torch.no_grad()
def build_target_fnn(manifest, *, action_offset=None, good_target=None):
    """An FNN that advises the action (target + `action_offset`) % 3, and predicts that only `good_target` is good."""
    fnn = build_fnn(manifest.state_spec, manifest.settings.fnn)
    for parameter in fnn.parameters():
        parameter.zero_()
    last_frame_index = 5 * (manifest.settings.view.frames - 1)
    for target in range(3):
        fnn.encoder.inputs[VECTOR].layer.weight[target, last_frame_index + target] = 1
        fnn.encoder.projection[0].weight[target, target] = fnn.encoder.projection[1].weight[target] = 1
        fnn.state_heads.weight[:, target] = 1 if target == good_target else -1
        if action_offset is not None:
            fnn.action_heads.weight[(target + action_offset) % 3 :: 3, target] = 1
    fnn.answerability_head.bias.fill_(1)
    fnn.has_labels[0], fnn.has_labels[1] = action_offset is not None, good_target is not None
    return fnn


@torch.no_grad()
def build_constant_q_network(manifest, env_values, feedback_values=(0, 0, 0)):
    """An `AdvisedQNetwork` with these values in every state, and unit variances. Requires `learner.dueling=False`."""
    network = create_agent(manifest.state_spec, manifest.settings).create_network()
    network.heads.weight.zero_()
    network.heads.bias[2::2], network.heads.bias[3::2] = torch.tensor(env_values), torch.tensor(feedback_values)
    network.mixer.variances.fill_(1)
    return network


def make_target_states(manifest, targets):
    view = manifest.settings.view
    return {
        VECTOR: np.eye(5, dtype=np.float32)[targets, None].repeat(view.frames, 1),
        PAST_ACTIONS: np.zeros((len(targets), manifest.state_spec.history_length), np.int16),
    }


def make_trials(trust_level, scores, **fields):
    defaults = {"steps": 10, "label_count": 1, "trust_level": trust_level}
    return [TrustTrial(score=score, **defaults | fields) for score in scores]
