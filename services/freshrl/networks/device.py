"""The device that this process runs networks on, and its thread and allocator settings."""

import ctypes
import os
import platform
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import structlog
import torch
from torch import Tensor

from freshrl.contracts.errors import FreshError
from freshrl.contracts.serialization import Array

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

log = structlog.get_logger()

_device = torch.device("cpu")


def get_device() -> torch.device:
    return _device


def to_tensor(array: Array) -> Tensor:
    return torch.from_numpy(array).to(_device)


def initialize_process(threads: int, seed: Sequence[int] | None, *, gpu: bool = False) -> np.random.Generator:
    """Select the device, seed torch, and return this process's random generator.

    `gpu` selects the training device. Only training benefits: small batches are as fast on the CPU.
    """
    global _device
    _device = _select_training_device() if gpu else torch.device("cpu")
    rng = np.random.default_rng(seed)
    torch.manual_seed(int(rng.integers(2**63)))
    _initialize_thread(threads)
    cv2.setNumThreads(0)
    if not torch.cpu.get_capabilities().get("amx_bf16"):
        # Routes float32 matrix products to oneDNN, which on AMD is twice as fast as MKL. It rounds only with AMX.
        torch.backends.mkldnn.matmul.fp32_precision = "bf16"  # type: ignore[attr-defined]
    if platform.libc_ver()[0] == "glibc":  # by default it unmaps each batch's memory, and page-faults it in again
        for option, size in (M_TRIM_THRESHOLD, 128 << 20), (M_MMAP_THRESHOLD, 32 << 20):
            ctypes.CDLL(None).mallopt(option, size)
    return rng


def create_worker_thread(threads: int) -> ThreadPoolExecutor:
    """A second thread that runs networks, with `threads` intra-op threads of its own."""
    return ThreadPoolExecutor(1, initializer=_initialize_thread, initargs=(threads,))


def _select_training_device() -> torch.device:
    """Return the device that FRESHRL_DEVICE names. Its default, `auto`, is CUDA if that is available."""
    requested_type = os.environ.get("FRESHRL_DEVICE") or "auto"
    if requested_type not in {"auto", "cpu", "cuda"}:
        raise FreshError(f"FRESHRL_DEVICE is {requested_type!r}, expected auto, cpu or cuda")
    if requested_type != "cpu" and torch.cuda.is_available():
        log.info("selected the training device", device="cuda", name=torch.cuda.get_device_name())
        return torch.device("cuda")
    if requested_type == "cuda":
        cause = "check the GPU, its driver and LD_LIBRARY_PATH" if torch.version.cuda else "it is a CPU-only build"
        raise FreshError(f"FRESHRL_DEVICE is cuda, but PyTorch {torch.__version__} finds no CUDA device: {cause}")
    log.info("selected the training device", device="cpu")
    return torch.device("cpu")


def _initialize_thread(threads: int) -> None:
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's moments decay into denormals, which are many times slower
