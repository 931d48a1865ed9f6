"""Adam on PyTorch's functional API. `torch.optim.Adam` imports `torch._dynamo`, which takes as long as torch itself."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.adam import adam

MOMENT_DECAYS = {"exp_avg": 0.9, "exp_avg_sq": 0.999}
EPSILON = 1e-8

type AdamState = dict[str, Tensor]


class FusedAdam:
    """Makes the same updates as `torch.optim.AdamW(fused=True)`."""

    def __init__(self, parameters: Iterable[Tensor], learning_rate: float, weight_decay: float = 0) -> None:
        self._parameters, self.learning_rate, self._weight_decay = list(parameters), learning_rate, weight_decay
        self.state = defaultdict[Tensor, AdamState](dict)
        """A parameter's state is empty until its first gradient."""

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    @torch.no_grad()
    def step(self, found_inf: Tensor | None = None) -> None:
        """Changes nothing if the scalar `found_inf` is 1. It is a tensor so that a GPU need not synchronize."""
        gradients = {parameter: parameter.grad for parameter in self._parameters if parameter.grad is not None}
        states = [self.state[parameter] or self._initialize_state(parameter) for parameter in gradients]
        adam(
            params=list(gradients),
            grads=list(gradients.values()),
            exp_avgs=[state["exp_avg"] for state in states],
            exp_avg_sqs=[state["exp_avg_sq"] for state in states],
            max_exp_avg_sqs=[],
            state_steps=[state["step"] for state in states],
            fused=True,
            found_inf=found_inf,
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=MOMENT_DECAYS["exp_avg"],
            beta2=MOMENT_DECAYS["exp_avg_sq"],
            lr=self.learning_rate,
            weight_decay=self._weight_decay,
            eps=EPSILON,
            maximize=False,
        )

    def _initialize_state(self, parameter: Tensor) -> AdamState:
        state = self.state[parameter]
        state["step"] = torch.zeros((), device=parameter.device)
        state |= {name: torch.zeros_like(parameter) for name in MOMENT_DECAYS}
        return state
