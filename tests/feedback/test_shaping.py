import numpy as np
import pytest
import torch

from freshrl.contracts.array_dict import IMAGE
from freshrl.contracts.settings import ShapingSettings
from freshrl.feedback.network import FeedbackLogits
from freshrl.feedback.prediction import GatedPrediction, predict_gated
from freshrl.feedback.shaping import (
    compute_decay,
    compute_feedback_reward,
    compute_shaped_reward,
    detect_movement,
    r_e,
)

PAPER_SETTINGS = ShapingSettings(game_reward="clip", game_weight=1, centre=False, confidence="index_spread", beta_a=1)


def make_prediction(
    action=(0, 0, 0, 0), is_action_confident=(0, 0, 0, 0), is_state_good=(0, 0, 0, 0), is_state_confident=(0, 0, 0, 0)
):
    return GatedPrediction(
        np.array(action),
        *(np.array(field, bool) for field in (is_action_confident, is_state_good, is_state_confident)),
        action_reward=np.zeros((4, 3)),
    )


# The action term must read the state before the step, and the state term the one after it.
PREDICTION_BEFORE = make_prediction(
    action=[2, 2, 2, 1], is_action_confident=[1, 1, 0, 1], is_state_good=[0, 1, 1, 1], is_state_confident=[1, 1, 1, 1]
)
PREDICTION_AFTER = make_prediction(is_state_good=[1, 0, 1, 1], is_state_confident=[1, 1, 0, 1])
REWARD, ACTION = np.array([30, 0, 0, -7], np.float32), np.array([2, 2, 2, 2])


def compute_reward(settings, is_moving=True, decay=1):
    return compute_shaped_reward(
        REWARD,
        decay * compute_feedback_reward(ACTION, PREDICTION_BEFORE, PREDICTION_AFTER, settings, is_moving),
        settings,
    )


def test_shaped_reward_matches_equation_1():
    assert compute_reward(PAPER_SETTINGS) == pytest.approx([1 + 0.2 + 0.1, 0.2, 0, -1 + 0.1])


def test_centered_feedback_reward_is_zero_when_matching_the_fnn_and_negative_otherwise():
    centered_settings = PAPER_SETTINGS.model_copy(update={"centre": True})
    assert compute_reward(centered_settings) == pytest.approx([1, -0.1, 0, -1 - 0.2])


def test_rescaling_preserves_the_order_of_rewards():
    assert r_e(np.array([-8, 0, 3, 24]), ShapingSettings(game_weight=0.5)).tolist() == [-1, 0, 0.5, 2]


class StubFeedbackNetwork:
    """Returns logits for three states: the heads agree, the heads disagree, and "not sure" is predicted."""

    def __init__(self, has_labels):
        self.has_labels = torch.tensor(has_labels)

    def __call__(self, _):
        action = 9 * torch.eye(4)[torch.tensor([[1, 1, 1], [0, 3, 3], [1, 1, 1]])]
        state = torch.tensor([[0.9, 0.9, 0.91], [0.9, 0.8, 0.9], [0.9, 0.9, 0.9]]).logit()
        return FeedbackLogits(action, state, torch.tensor([[5, 5], [5, 5], [-5, -5]]))


@pytest.mark.parametrize(
    ("has_labels", "is_action_confident", "is_state_confident"),
    [
        ([True, True], [1, 0, 0], [1, 0, 0]),
        ([True, False], [1, 0, 0], [0, 0, 0]),
        ([False, True], [0, 0, 0], [1, 0, 0]),
    ],
)
def test_gates_pass_only_trained_heads_that_agree(has_labels, is_action_confident, is_state_confident):
    prediction = predict_gated(StubFeedbackNetwork(has_labels), None, PAPER_SETTINGS)
    assert prediction.action.tolist() == [1, 3, 1]
    assert (prediction.is_action_confident.tolist(), prediction.is_state_confident.tolist()) == (
        is_action_confident,
        is_state_confident,
    )


def test_action_reward_is_expected_reward_less_its_maximum_and_zero_if_the_gate_is_closed():
    prediction = predict_gated(StubFeedbackNetwork([True, True]), None, PAPER_SETTINGS)
    assert prediction.action_reward == pytest.approx(np.array([[-0.2, 0, -0.2, -0.2], [0] * 4, [0] * 4]), abs=1e-3)
    ungated = predict_gated(StubFeedbackNetwork([True, True]), None, PAPER_SETTINGS.model_copy(update={"beta_a": 100}))
    assert ungated.action_reward[1] == pytest.approx([-0.2 / 3, -0.4 / 3, -0.4 / 3, 0], abs=1e-3)  # 1 and 2 of 3 heads


def test_feedback_reward_is_zero_below_the_movement_threshold():
    before = np.full((4, 2, 3), 200, np.uint8)
    after = before.copy()
    after[0, 0, 0], after[3, 1, 2] = 194, 201  # mean changes of 1 and 1/6
    is_moving = detect_movement({IMAGE: before}, {IMAGE: after}, threshold=0.5)
    assert compute_reward(PAPER_SETTINGS, is_moving=is_moving) == pytest.approx([1.3, 0, 0, -1])


def test_shaping_decays_with_labels_and_the_env_reward_does_not():
    decay = compute_decay(1000, PAPER_SETTINGS.model_copy(update={"half_life_labels": 500}))
    assert compute_reward(PAPER_SETTINGS, decay=decay) == pytest.approx([1.075, 0.05, 0, -0.975])
    assert compute_decay(1000, PAPER_SETTINGS) == 1
