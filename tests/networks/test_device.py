"""FRESHRL_DEVICE, on a machine on which PyTorch finds no CUDA device."""

import pytest
import torch
from structlog.testing import capture_logs

from freshrl.contracts.errors import FreshError
from freshrl.networks.device import get_device, initialize_process


@pytest.fixture(autouse=True)
def hide_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


def test_training_device_is_logged():
    with capture_logs() as logs:
        initialize_process(threads=1, seed=[0], gpu=True)
    assert [log["device"] for log in logs] == [get_device().type] == ["cpu"]


@pytest.mark.parametrize(("value", "expected_message"), [("cuda", "finds no CUDA device"), ("gpu", "expected auto")])
def test_unavailable_device_fails_only_a_training_process(monkeypatch, value, expected_message):
    monkeypatch.setenv("FRESHRL_DEVICE", value)
    initialize_process(threads=1, seed=[0])
    with pytest.raises(FreshError, match=expected_message):
        initialize_process(threads=1, seed=[0], gpu=True)
