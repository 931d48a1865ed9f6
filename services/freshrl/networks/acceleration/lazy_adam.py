"""Adam with gradient clipping. It skips the rows of a `SparseInputLinear` that have long had no gradient."""

import torch
from torch import Tensor, nn

from freshrl.contracts.array_dict import ArrayDict
from freshrl.networks.acceleration.sparse_linear import ROW_BLOCK, SparseInputLinear
from freshrl.networks.device import get_device, to_tensor
from freshrl.networks.fused_adam import MOMENT_DECAYS, AdamState, FusedAdam
from freshrl.networks.weights import copy_to_arrays

MAX_GRADIENT_NORM = 10
IDLE_UPDATES = 128
"""After this many updates without a gradient, a row's remaining momentum is below 0.0001 of a step."""


class ClippedAdam:
    """Skips an update whose gradient is not finite."""

    def __init__(self, network: nn.Module, learning_rate: float, *, lazy: bool = True) -> None:
        self._parameters: list[Tensor] = list(network.parameters())
        is_cuda = get_device().type == "cuda"
        self._lazy_states: dict[Tensor, ActiveRowState] = {
            layer.weight: ActiveRowState(layer)
            for layer in network.modules()
            if isinstance(layer, SparseInputLinear) and lazy and not is_cuda
        }
        self.trained_parameters = [
            self._lazy_states[parameter].weight if parameter in self._lazy_states else parameter
            for parameter in self._parameters
        ]
        self._adam = FusedAdam(self.trained_parameters, learning_rate)
        self._adam.state.update({state.weight: state.adam_state for state in self._lazy_states.values()})

    def step(self, loss: Tensor) -> None:
        loss.backward()  # type: ignore[no-untyped-call]
        gradients = [parameter.grad for parameter in self.trained_parameters if parameter.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        if norm.is_cuda or norm > MAX_GRADIENT_NORM:  # on a GPU, the comparison would synchronize
            torch.nn.utils.clip_grads_with_norm_(self.trained_parameters, MAX_GRADIENT_NORM, norm, foreach=True)
        self._adam.step(found_inf=norm.isfinite().logical_not().float())
        self._adam.zero_grad()
        for state in self._lazy_states.values():
            state.write_back()

    def export_state(self) -> list[ArrayDict]:
        """A copy of the Adam state of each of the network's parameters."""
        return [
            copy_to_arrays(
                lazy.export_state() if (lazy := self._lazy_states.get(parameter)) else self._adam.state[parameter]
            )
            for parameter in self._parameters
        ]

    def load_state(self, states: list[ArrayDict]) -> None:
        """Call after the network's weights are loaded."""
        for parameter, arrays in zip(self._parameters, states, strict=True):
            # Fused Adam iterates over raw memory, so each moment must have its parameter's strides.
            state = {
                name: torch.empty_like(parameter).copy_(to_tensor(array)) if array.ndim else to_tensor(array).clone()
                for name, array in arrays.items()
            }
            if parameter in self._lazy_states:
                self._lazy_states[parameter].load_state(state)
            else:
                self._adam.state[parameter] = state


class ActiveRowState:
    """A compact copy of the weight rows whose inputs were recently nonzero, which Adam trains instead of the layer.

    Most inputs of a Nature network's wide layer are zero for thousands of updates. Adam would only decay their moments,
    and that decay is applied when a row becomes active again.
    """

    def __init__(self, layer: SparseInputLinear) -> None:
        self._all_rows, layer.select_trained_rows = layer.weight.detach().T, self._select_rows
        self.weight = nn.Parameter(torch.empty(0))
        self.adam_state: AdamState = {}
        self.load_state({"step": torch.zeros(()), **{name: torch.zeros_like(layer.weight) for name in MOMENT_DECAYS}})

    def load_state(self, state: AdamState) -> None:
        self._stored_moments, self.adam_state["step"] = {name: state[name].T for name in MOMENT_DECAYS}, state["step"]
        self._update_count = 0
        self._last_nonzero_update, self._last_stored_update = torch.zeros(2, len(self._all_rows), dtype=torch.int64)
        self._activate_rows(torch.arange(len(self._all_rows)))

    def export_state(self) -> AdamState:
        self._store_moments(slice(None))
        moments = self._compute_decayed_moments(torch.arange(len(self._all_rows)))
        return self.adam_state | {name: moment.T for name, moment in moments.items()}

    def write_back(self) -> None:
        self._all_rows.index_copy_(0, self._indices, self.weight.detach())
        self._update_count += 1

    def _select_rows(self, is_nonzero: Tensor) -> tuple[Tensor, Tensor]:
        is_idle = (
            self._last_nonzero_update.masked_fill_(is_nonzero, self._update_count) <= self._update_count - IDLE_UPDATES
        )
        entering = is_nonzero.index_fill(0, self._indices, False).nonzero()[:, 0]
        free_slots = is_idle[self._indices].nonzero()[:, 0]
        if not 0 <= len(free_slots) - len(entering) < 2 * ROW_BLOCK:
            self._store_moments(slice(None))
            skipped_count = max(0, int(is_idle.sum()) - ROW_BLOCK // 2) // ROW_BLOCK * ROW_BLOCK
            self._activate_rows(self._last_nonzero_update.argsort(stable=True)[skipped_count:].sort().values)
        elif len(entering):
            self._store_moments(slots := free_slots[: len(entering)])
            self._indices[slots], self.weight.data[slots] = entering, self._all_rows[entering]
            for name, moment in self._compute_decayed_moments(entering).items():
                self.adam_state[name][slots] = moment
        return self._indices, self.weight

    def _activate_rows(self, indices: Tensor) -> None:
        self._indices, self.weight.data = indices, self._all_rows[indices]
        self.adam_state |= self._compute_decayed_moments(indices)

    def _store_moments(self, slots: Tensor | slice) -> None:
        self._last_stored_update[indices := self._indices[slots]] = self._update_count
        for name, moments in self._stored_moments.items():
            moments[indices] = self.adam_state[name][slots]

    def _compute_decayed_moments(self, indices: Tensor) -> AdamState:
        skipped_updates = self._update_count - self._last_stored_update[indices, None]
        return {
            name: moments[indices] * MOMENT_DECAYS[name] ** skipped_updates
            for name, moments in self._stored_moments.items()
        }
