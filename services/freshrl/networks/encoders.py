"""Encoders from states to features. B is the batch size."""

from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from freshrl.contracts.array_dict import IMAGE, PAST_ACTIONS, VECTOR, ArrayDict
from freshrl.contracts.state_spec import StateSpec
from freshrl.networks.custom_encoder import CustomEncoder
from freshrl.networks.device import to_tensor
from freshrl.networks.inputs import IS_UNCHANGED, TensorDict

CONV_LAYERS = ((8, 4), (4, 2), (3, 1))
"""Kernel size and stride of each convolution, as in DQN (Mnih et al. 2015)."""
CONV_CHANNELS = {"small": (16, 32, 32), "nature": (32, 64, 64)}
VECTOR_FEATURES, PROJECTED_FEATURES = 128, 256
VARIANCE_EPSILON, MAX_PIXEL_SCALE = 1e-4, 1 / 8
GATE_GAIN = 4
"""Lets the gate of a newly initialized network differ noticeably between vectors."""
OBJECT_GAIN = 3
"""Lets the first layer resolve distances that are small against the spread of the objects."""
NO_EFFECT_GAIN = 8
"""Scale of the one-hot "last action had no effect" feature, relative to the hundreds of other features."""


class InputEncoder(nn.Module):
    """Encodes one entry of a state as features [B, feature_count], after the normalization (x - mean) · scale."""

    mean: Tensor
    scale: Tensor
    feature_count: int

    def __init__(self, input_shape: tuple[int, ...], initial_scale: float) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(1, *input_shape))
        self.register_buffer("scale", torch.full_like(self.mean, initial_scale))

    def fit_normalization(self, frames: Tensor) -> None:
        """Set `mean` and `scale` from a float sample [count, *frame]."""
        raise NotImplementedError


class ImageEncoder(InputEncoder):
    def __init__(self, spec: StateSpec, *, mask_outside_playfield: bool = False) -> None:
        channel_count, size = spec.stack_size * spec.plane_count, spec.settings.size
        super().__init__((channel_count, size, size), initial_scale=1 / 255)
        if mask_outside_playfield:
            mask = torch.zeros(size, size)
            mask[spec.playfield_slices] = 1
            self.scale.mul_(mask)
        channels = pairwise([channel_count, *CONV_CHANNELS[spec.settings.trunk]])
        self.layers = nn.ModuleList(nn.Conv2d(*pair, *layer) for pair, layer in zip(channels, CONV_LAYERS, strict=True))
        self.feature_count = self.convolve(self.mean).shape[1]

    def fit_normalization(self, frames: Tensor) -> None:
        """`mean` becomes the background: the median, which has no trace of an object that moves.

        All pixels have one scale, so that the background is not amplified. Masked pixels stay masked.
        """
        background = frames.median(0).values  # an integer up to 256, which is exact in bfloat16
        self.mean.view(-1, *background.shape).copy_(background)
        self.scale.copy_((frames - background).square().mean().rsqrt().clamp(max=MAX_PIXEL_SCALE) * (self.scale != 0))

    def forward(self, x: TensorDict) -> Tensor:
        return self.convolve((x[IMAGE] - self.mean) * self.scale)

    def convolve(self, images: Tensor) -> Tensor:
        """Normalized images [B, channels, H, W] -> [B, H' · W' · channels]"""
        for layer in self.layers:
            images = layer(images).relu_()
        return images.movedim(1, -1).flatten(1)


class VectorEncoder(InputEncoder):
    def __init__(self, spec: StateSpec) -> None:
        super().__init__((spec.stack_size, spec.env.vector_size), initial_scale=1)
        self.layer, self.feature_count = nn.Linear(self.mean.numel(), VECTOR_FEATURES), VECTOR_FEATURES

    def fit_normalization(self, frames: Tensor) -> None:
        mean, scale = compute_mean_and_scale(frames)
        self.mean.copy_(mean)
        self.scale.copy_(scale)

    def forward(self, x: TensorDict) -> Tensor:
        return F.relu(self.layer(((x[VECTOR] - self.mean) * self.scale).flatten(1)))


class ObjectEncoder(InputEncoder):
    """For `EnvSpec.object_rows`: the sum of one network's features of each object with the agent (Zaheer et al. 2017).

    What is learned about an object in one row then applies in every row.
    """

    def __init__(self, spec: StateSpec) -> None:
        assert spec.env.observation_space
        self._table_shape = _, column_count = spec.env.observation_space.shape
        super().__init__((spec.stack_size, *self._table_shape), initial_scale=1)
        self.layer, self.agent_layer = (nn.Linear(column_count, VECTOR_FEATURES) for _ in range(2))
        self.pair_layer = nn.Linear(VECTOR_FEATURES, VECTOR_FEATURES)
        self.feature_count = spec.stack_size * VECTOR_FEATURES

    def fit_normalization(self, frames: Tensor) -> None:
        """All objects share their statistics. The agent's row has its own, because it may use other coordinates."""
        tables = frames.reshape(-1, *self._table_shape)
        for rows in slice(0, 1), slice(1, None):
            self.mean[:, :, rows], self.scale[:, :, rows] = compute_mean_and_scale(tables[:, rows].flatten(0, 1))

    def forward(self, x: TensorDict) -> Tensor:
        tables = (torch.unflatten(x[VECTOR], 2, self._table_shape) - self.mean) * self.scale
        pairs = OBJECT_GAIN * self.layer(tables[:, :, 1:]) + self.agent_layer(tables[:, :, :1])
        return F.relu(self.pair_layer(pairs.relu())).sum(2).flatten(1)


def compute_mean_and_scale(samples: Tensor) -> tuple[Tensor, Tensor]:
    """Of each column. One that is only 0 or 1 is not scaled, because that would amplify a rare 1 a hundredfold."""
    mean, is_binary = samples.mean(0), ((samples == 0) | (samples == 1)).all(0)
    return mean, ((samples - mean).square().mean(0) + VARIANCE_EPSILON).rsqrt().masked_fill(is_binary, 1)


class StateEncoder(nn.Module):
    """Concatenates the features of a state's entries, and with the `small` setting projects them."""

    def __init__(
        self, spec: StateSpec, *, mask_outside_playfield: bool = False, max_past_actions: int | None = None
    ) -> None:
        super().__init__()
        self._is_normalized = spec.settings.centre
        self._history_length = (
            spec.history_length if max_past_actions is None else min(spec.history_length, max_past_actions)
        )
        self._token_count = spec.action_count + 1  # one more for `NO_ACTION`
        self.inputs = nn.ModuleDict()
        if spec.settings.encoder:
            self.inputs["custom"] = CustomEncoder(spec)
        if IMAGE in spec.frame_specs and not spec.settings.encoder:
            self.inputs[IMAGE] = ImageEncoder(spec, mask_outside_playfield=mask_outside_playfield)
        if VECTOR in spec.frame_specs and not spec.settings.encoder:
            self.inputs[VECTOR] = (ObjectEncoder if spec.env.object_rows else VectorEncoder)(spec)
        self.image_gate = None
        if spec.settings.gate_image and IMAGE in self.inputs and VECTOR in self.inputs:
            self.image_gate = nn.Linear(VECTOR_FEATURES, CONV_CHANNELS[spec.settings.trunk][-1])
        history_features = (self._history_length + 1) * self._token_count if self._history_length else 0
        input_features = [cast(int, encoder.feature_count) for encoder in self.inputs.values()]
        self._history_columns = slice(input_features[0], input_features[0] + history_features)
        self.feature_count = history_features + sum(input_features)
        self.projection: nn.Module = nn.Identity()
        if spec.settings.trunk == "small":
            self.projection = nn.Sequential(
                nn.Linear(self.feature_count, PROJECTED_FEATURES), nn.LayerNorm(PROJECTED_FEATURES), nn.ReLU()
            )
            self.feature_count = PROJECTED_FEATURES

    @property
    def background(self) -> Tensor | None:
        """[1, channels, H, W], if the built-in image encoder is used."""
        return self.inputs[IMAGE].get_buffer("mean") if IMAGE in self.inputs else None

    def fit_normalization(self, frames: ArrayDict) -> None:
        """Estimate each input's mean and scale from a sample of frames, before training."""
        if self._is_normalized:
            for name, encoder in self.inputs.items():
                if isinstance(encoder, InputEncoder):
                    encoder.fit_normalization(to_tensor(frames[name]).float())

    @torch.no_grad()
    def shrink_weights(self, *, vector: float = 0, history: float = 0) -> None:
        """Move the weights on the vector, and on past actions, towards 0: the proximal step of an L1 penalty."""
        if vector and VECTOR in self.inputs:
            weight = self.inputs[VECTOR].get_parameter("layer.weight")
            weight.copy_(F.softshrink(weight, vector))
        if history and isinstance(self.projection, nn.Sequential):
            columns = self.projection.get_parameter("0.weight")[:, self._history_columns]
            columns.copy_(F.softshrink(columns, history))

    def forward(self, x: TensorDict) -> Tensor:
        """-> float32 [B, feature_count]"""
        parts = [encoder(x) for encoder in self.inputs.values()]
        if self.image_gate:  # feature-wise modulation (Perez et al. 2018)
            gains = 1 + GATE_GAIN * self.image_gate(parts[1]).to(parts[0].dtype)
            parts[0] = (parts[0].unflatten(1, (-1, gains.shape[1])) * gains[:, None]).flatten(1)
        if self._history_length:  # stored weights expect these features after the first input's
            parts.insert(1, self._encode_past_actions(x).to(parts[0].dtype))
        features: Tensor = self.projection(torch.cat(parts, 1) if len(parts) > 1 else parts[0])
        # Heads always compute in float32: near a value of 100, bfloat16 cannot represent an action gap of 0.2.
        return features.float()

    def _encode_past_actions(self, x: TensorDict) -> Tensor:
        """One-hot actions, and the last one again if the frame is unchanged, which is the only sign of being stuck."""
        one_hot = F.one_hot(x[PAST_ACTIONS][:, -self._history_length :] + 1, self._token_count)
        return torch.cat([one_hot.flatten(1), NO_EFFECT_GAIN * one_hot[:, -1] * x[IS_UNCHANGED][:, None]], 1)
