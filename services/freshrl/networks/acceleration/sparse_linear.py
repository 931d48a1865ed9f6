"""A wide linear layer that skips inputs that are zero throughout a batch, as most are after a ReLU."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

MIN_INPUT_FEATURES, MIN_OUTPUT_FEATURES = 1024, 256
MIN_LOW_PRECISION_BATCH = 96
"""From this batch size, converting the weights to `compute_dtype` costs less than it saves."""
MIN_SPARSE_BATCH, MAX_ACTIVE_FRACTION = 24, 0.75
ROW_BLOCK = 128
"""Inputs are skipped in multiples of this, so that shapes recur: oneDNN compiles a kernel for each shape."""


class SparseInputLinear(nn.Linear):
    """Has the outputs and gradients of `nn.Linear`. `weight.T` is contiguous, with one row for each input."""

    compute_dtype: torch.dtype
    select_trained_rows: Callable[[Tensor], tuple[Tensor, Tensor]] | None
    """Set by the lazy Adam. Maps a mask of nonzero inputs to the indices and the weights of the rows in training."""

    @classmethod
    def convert(cls, layer: nn.Linear, compute_dtype: torch.dtype) -> None:
        layer.__class__ = cls
        layer.weight.data = layer.weight.data.T.contiguous().T
        vars(layer).update(compute_dtype=compute_dtype, select_trained_rows=None)

    def forward(self, input: Tensor) -> Tensor:
        features, weight_rows = input, self.weight.T
        if self.select_trained_rows and torch.is_grad_enabled():
            indices, weight_rows = self.select_trained_rows(_find_nonzero_inputs(features))
            features = features.index_select(1, indices)
        elif features.is_cpu and len(features) >= MIN_SPARSE_BATCH:
            is_zero = ~_find_nonzero_inputs(features)
            active_count = len(is_zero) - int(is_zero.sum()) // ROW_BLOCK * ROW_BLOCK
            if active_count < MAX_ACTIVE_FRACTION * len(is_zero):
                indices = is_zero.argsort(stable=True)[:active_count]
                features, weight_rows = features.index_select(1, indices), weight_rows.index_select(0, indices)
        dtype = self.compute_dtype if len(features) >= MIN_LOW_PRECISION_BATCH else torch.float32
        return torch.addmm(self.bias.to(dtype), features.to(dtype), weight_rows.to(dtype)).float()


def _find_nonzero_inputs(features: Tensor) -> Tensor:
    return features.detach().abs().amax(0) != 0
