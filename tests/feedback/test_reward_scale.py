import numpy as np
import pytest

from freshrl.feedback.reward_normalizer import RewardNormalizer


@pytest.mark.parametrize(
    ("reward_batches", "expected_scale"),
    [
        ([], 1),
        ([[0] * 8], 1),
        ([[3, -3] * 4], 1 / 6),  # a horizon of 4 steps has 4 squared rewards of 1/4
        ([[1] * 4, [7] * 4], 1 / 10),  # the root mean square of both batches is 5
        ([[5] + [0] * 99], 1 / 5),
        ([[1e30] * 4], 1 / 2e30),  # its square overflows float32
    ],
    ids=["empty", "zero", "dense", "two batches", "sparse", "large"],
)
def test_scale_normalizes_a_horizon_of_rewards_but_no_sparse_reward_above_one(reward_batches, expected_scale):
    normalizer = RewardNormalizer(discount=0.75)
    for rewards in reward_batches:
        normalizer.add_rewards(np.float32(rewards))
    assert normalizer.scale == pytest.approx(expected_scale, abs=0, rel=1e-6)
