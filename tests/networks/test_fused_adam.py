from copy import deepcopy

import pytest
import torch
from torch import nn

from freshrl.networks.fused_adam import FusedAdam


@pytest.mark.parametrize(("reference_type", "weight_decay"), [(torch.optim.Adam, 0), (torch.optim.AdamW, 0.3)])
def test_updates_equal_those_of_the_pytorch_optimizer(reference_type, weight_decay):
    network = nn.ModuleList([nn.Linear(3, 2), nn.Linear(3, 2)])
    expected_network, inputs = deepcopy(network), torch.randn(4, 3)
    optimizer = FusedAdam(network.parameters(), 0.1, weight_decay)
    reference = reference_type(expected_network.parameters(), 0.1, weight_decay=weight_decay, fused=True)
    for layer_index in 0, 0, 1, 0:  # the other layer has no gradient
        for layers, layer_optimizer in (network, optimizer), (expected_network, reference):
            layer_optimizer.zero_grad()
            layers[layer_index](inputs).square().sum().backward()
            layer_optimizer.step()
    torch.testing.assert_close(network.state_dict(), expected_network.state_dict(), rtol=0, atol=0)


def test_found_inf_skips_the_update():
    parameter = nn.Parameter(torch.ones(2))
    optimizer, parameter.grad = FusedAdam([parameter], 0.1), torch.full([2], torch.inf)
    optimizer.step(found_inf=torch.ones(()))
    assert parameter.tolist() == [1, 1] and not any(value.any() for value in optimizer.state[parameter].values())
