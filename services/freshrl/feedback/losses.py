"""The FNN's losses (FRESH, section 3.1). B is the batch size, K the number of heads and A that of actions."""

import torch
from torch import Tensor
from torch.nn import functional as F


def compute_action_loss(logits: Tensor, action: Tensor, h: Tensor) -> Tensor:
    """-h log f^a(s) - (1 - h) log Σ_{a' ≠ a} f^{a'}(s), for each head.

    logits [B, K, A], action [B], h [B] (True is good) -> [B, K]
    """
    is_taken = F.one_hot(action, logits.shape[-1]).bool()
    is_excluded = is_taken != h[:, None]  # "good" excludes the other actions, and "bad" the one taken
    return logits.logsumexp(-1) - logits.masked_fill(is_excluded[:, None], -torch.inf).logsumexp(-1)


def compute_state_loss(logits: Tensor, h: Tensor) -> Tensor:
    """-h log g(s) - (1 - h) log(1 - g(s)), for each head. logits [B, K], h [B] -> [B, K]"""
    return F.softplus(torch.where(h[:, None], -logits, logits))


def apply_label_noise(loss: Tensor, error_probability: Tensor) -> Tensor:
    """Converts either loss [B, K] to that of a label flipped with `error_probability` [B], less its minimum.

    The result saturates, so a doubtful label that similar labels contradict gets no gradient. With probability 0 it
    equals `loss`.
    """
    e = error_probability[:, None]
    as_given, flipped = (1 - e).log() - loss, e.log() + (-torch.expm1(-loss)).clamp(min=1e-12).log()
    return torch.maximum(e, 1 - e).log() - torch.logaddexp(as_given, flipped)
