"""The ensemble's predictions and confidence (FRESH, section 3.2), in the paper's symbols.

f [B, K, A] holds each head's action probabilities, and g [B, K] each head's probability that the state is good.
"""

from torch import Tensor


def pred_action(f: Tensor) -> Tensor:
    return f.mean(1).argmax(-1)


def pred_state(g: Tensor) -> Tensor:
    return g.mean(1) > 0.5


def compute_index_spread_confidence(f: Tensor) -> Tensor:
    """The paper's c_a: one minus the standard deviation of the heads' action indices. -> [B]"""
    return _compute_one_minus_std(f.argmax(-1).float())


def compute_agreement_confidence(f: Tensor) -> Tensor:
    """The default c_a: the fraction of heads that select the ensemble's action. -> [B]"""
    return (f.argmax(-1) == pred_action(f)[:, None]).float().mean(1)


def compute_state_confidence(g: Tensor) -> Tensor:
    """c_s, over the heads' probabilities. -> [B]

    Over their votes, the paper's thresholds of 0.02 and 0.2 would both require unanimity.
    """
    return _compute_one_minus_std(g)


def _compute_one_minus_std(x: Tensor) -> Tensor:
    return 1 - x.std(1) if x.shape[1] > 1 else x.new_ones(x.shape[0])
