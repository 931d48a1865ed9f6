"""Replays a training step as a CUDA graph, because launching its kernels takes longer than running them."""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor

WARMUP_CALLS = 3
"""Libraries select their kernels, and Adam allocates its state, in calls that cannot be captured."""


class TensorBatch(Protocol):
    def list_tensors(self) -> list[Tensor]: ...


class CudaGraphStep[B: TensorBatch]:
    """Replaces `step`, which must launch the same kernels for every batch and never synchronize.

    `wait_for_other_threads` returns once no other thread is using the GPU.
    """

    def __init__(self, step: Callable[[B], None], wait_for_other_threads: Callable[[], None]) -> None:
        self._step, self._wait_for_other_threads, self._call_count = step, wait_for_other_threads, 0
        self._graph, self._stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()  # type: ignore[no-untyped-call]

    def __call__(self, batch: B) -> None:
        self._call_count += 1
        if self._call_count <= WARMUP_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._step(batch)
            self._stream.synchronize()
            return
        if self._call_count == WARMUP_CALLS + 1:
            self._static_inputs = batch.list_tensors()
            self._wait_for_other_threads()
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._step(batch)
        else:
            for static_input, value in zip(self._static_inputs, batch.list_tensors(), strict=True):
                static_input.copy_(value)
        self._graph.replay()
