"""Converts between a module's weights and the arrays that are stored."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from freshrl.contracts.array_dict import ArrayDict
from freshrl.contracts.errors import InvalidDataError


def export_weights(module: nn.Module) -> ArrayDict:
    """Copies of the parameters and the buffers, which include batch norm's running statistics."""
    return copy_to_arrays(module.state_dict())


def copy_to_arrays(tensors: Mapping[str, Tensor]) -> ArrayDict:
    return {name: tensor.cpu().numpy().copy(order="K") for name, tensor in tensors.items()}


def load_weights(module: nn.Module, arrays: ArrayDict) -> None:
    try:
        module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    except RuntimeError as error:
        raise InvalidDataError(f"the stored weights do not match this run's network: {error}") from error
