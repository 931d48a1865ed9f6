"""Applies the accelerations to a network by replacing the classes of its modules. Weights keep their names."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn

from freshrl.contracts.array_dict import IMAGE
from freshrl.networks.acceleration.dedup_conv import UniquePatches, convolve_patches, find_patches_if_faster
from freshrl.networks.acceleration.sparse_linear import MIN_INPUT_FEATURES, MIN_OUTPUT_FEATURES, SparseInputLinear
from freshrl.networks.device import get_device
from freshrl.networks.encoders import ImageEncoder, StateEncoder
from freshrl.networks.inputs import NetworkInputs, TensorDict


@cache
def supports_bfloat16(device: torch.device) -> bool:
    """True only for hardware support: emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _enable_autocast(dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(get_device().type, torch.bfloat16, enabled=dtype == torch.bfloat16)


@dataclass(frozen=True)
class Accelerator:
    """Each field enables one acceleration."""

    bfloat16: bool | None = None
    """For image encoders. None enables it where the hardware supports it."""
    dedup_conv: bool = True
    sparse_linear: bool = True
    lazy_adam: bool = True
    """Requires `sparse_linear`."""
    cuda_graph: bool = True

    @property
    def compute_dtype(self) -> torch.dtype:
        is_enabled = supports_bfloat16(get_device()) if self.bfloat16 is None else self.bfloat16
        return torch.bfloat16 if is_enabled else torch.float32

    def apply[N: nn.Module](self, network: N) -> N:
        """Move `network` to this process's device, and accelerate it in place."""
        network.to(get_device())
        encoder_modules: set[nn.Module] = set()
        for module in network.modules():  # parents come before their children
            if isinstance(module, StateEncoder):
                encoder_modules.update(module.modules())
                self._apply_to_encoder(module)
            elif self.sparse_linear and isinstance(module, nn.Sequential) and module not in encoder_modules:
                for layer in list(module)[:-1]:  # output layers must stay in float32
                    if (
                        type(layer) is nn.Linear
                        and layer.in_features >= MIN_INPUT_FEATURES
                        and layer.out_features >= MIN_OUTPUT_FEATURES
                    ):
                        SparseInputLinear.convert(layer, self.compute_dtype)
        return network

    def get_patches(self, x: TensorDict) -> UniquePatches | None:
        """None if convolving whole images is faster."""
        if not (self.dedup_conv and isinstance(x, NetworkInputs) and IMAGE in x.states):
            return None
        if "patches" not in x.cache:
            x.cache["patches"] = find_patches_if_faster(x, self.compute_dtype)
        patches: UniquePatches | None = x.cache["patches"]
        return patches

    def prepare_inputs(self, x: NetworkInputs) -> NetworkInputs:
        """Do the costly conversions of `x` now, in the calling thread."""
        _ = self.get_patches(x) or list(x.values())
        return x

    def _apply_to_encoder(self, encoder: StateEncoder) -> None:
        if IMAGE in encoder.inputs:
            image_encoder = encoder.inputs[IMAGE].to(memory_format=torch.channels_last)
            image_encoder.__class__ = _AcceleratedImageEncoder
            vars(image_encoder)["accelerator"] = self
            if self.compute_dtype == torch.bfloat16 and type(encoder.projection) is nn.Sequential:
                encoder.projection.__class__ = _Bfloat16Sequential


class _AcceleratedImageEncoder(ImageEncoder):
    accelerator: Accelerator

    def forward(self, x: TensorDict) -> Tensor:
        dtype = self.accelerator.compute_dtype
        if patches := self.accelerator.get_patches(x):
            return convolve_patches(patches, self, dtype)
        with _enable_autocast(dtype):
            return self.convolve(x[IMAGE].to(dtype, copy=True).sub_(self.mean.to(dtype)).mul_(self.scale.to(dtype)))


class _Bfloat16Sequential(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        with _enable_autocast(torch.bfloat16):
            output: Tensor = super().forward(input)  # type: ignore[no-untyped-call]
        return output
