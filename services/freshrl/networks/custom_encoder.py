"""Adapts the user's own `nn.Module`, which `view.encoder` names, to the inputs of a state."""

import torch
from torch import Tensor, nn

from freshrl.contracts.array_dict import IMAGE, VECTOR
from freshrl.contracts.errors import FreshError
from freshrl.contracts.plugins import import_plugin
from freshrl.contracts.state_spec import StateSpec
from freshrl.networks.inputs import TensorDict

PROBE_BATCH_SIZE = 2


class CustomEncoder(nn.Module):
    """The module receives float32 tensors: `image` [B, channels, H, W] in [0, 1], and `vector` [B, features]."""

    def __init__(self, spec: StateSpec) -> None:
        super().__init__()
        import_path, size = spec.settings.encoder, spec.settings.size
        all_shapes = {
            IMAGE: (spec.stack_size * spec.plane_count, size, size),
            VECTOR: (spec.stack_size * spec.env.vector_size,),
        }
        self._shapes = {name: all_shapes[name] for name in spec.frame_specs}
        create_module = import_plugin("view.encoder", import_path)
        try:
            self.module: nn.Module = create_module(dict(self._shapes))
            with torch.no_grad():
                inputs = {name: torch.zeros(PROBE_BATCH_SIZE, *shape) for name, shape in self._shapes.items()}
                output_shape = tuple(self.module.eval()(inputs).shape)
        except Exception as error:
            raise FreshError(f"view.encoder={import_path!r} failed for the shapes {self._shapes}: {error!r}") from error
        if len(output_shape) != 2 or output_shape[0] != PROBE_BATCH_SIZE:
            raise FreshError(
                f"view.encoder={import_path!r} returned the shape {output_shape} for a batch of {PROBE_BATCH_SIZE}; "
                "expected [batch, features]"
            )
        self.feature_count = output_shape[1]

    def forward(self, x: TensorDict) -> Tensor:
        inputs = {
            name: x[name].reshape(-1, *shape).contiguous() / (255 if name == IMAGE else 1)
            for name, shape in self._shapes.items()
        }
        features: Tensor = self.module(inputs)
        return features
