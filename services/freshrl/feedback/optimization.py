"""What the training of the FNN's heads and that of its parts share."""

import math

import numpy as np
from torch import nn

from freshrl.contracts.array_dict import PAST_ACTIONS, ArrayDict, get_frames
from freshrl.contracts.experience import NO_ACTION
from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import FnnSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.networks.augmentation import augment_batch
from freshrl.networks.encoders import StateEncoder

MIN_UPDATES, MAX_UPDATES, MAX_INITIAL_UPDATES = 48, 800, 4000
CONSOLIDATION_UPDATES_PER_LABEL = 2
MAX_NORMALIZATION_ROWS = 1024
FULL_RATE_EXAMPLES = 1000
"""With fewer examples, a pretrained FNN's learning rate is reduced in proportion, or they would erase its weights."""


class DivergenceError(Exception):
    """Training produced a NaN or infinite loss or weight. The trainer that raised it must be discarded."""


def count_updates(new_count: float, label_count: float, settings: FnnSettings, factor: float = 1) -> int:
    """For a training after `new_count` of `label_count` labels changed."""
    max_updates = MAX_UPDATES if new_count < label_count else MAX_INITIAL_UPDATES
    return int(np.clip(factor * settings.updates_per_answer * new_count, MIN_UPDATES, max_updates))


def count_consolidation_updates(label_count: float, settings: FnnSettings) -> int:
    return min(int(CONSOLIDATION_UPDATES_PER_LABEL * label_count), settings.consolidation_updates)


def list_learning_rates(
    update_count: int, label_count: float, settings: FnnSettings, *, is_pretrained: bool
) -> list[float]:
    """The rate returns to 0, so that the published weights have converged."""
    peak_rate = settings.learning_rate * (min(1, label_count / FULL_RATE_EXAMPLES) if is_pretrained else 1)
    return [peak_rate * math.sin(math.pi * (index + 0.5) / update_count) for index in range(update_count)]


def fit_normalization(encoder: StateEncoder, states: ArrayDict) -> None:
    encoder.fit_normalization({name: np.concatenate(stacks) for name, stacks in get_frames(states).items()})


def augment_examples(
    states: ArrayDict,
    actions: Array,
    encoder: StateEncoder,
    spec: StateSpec,
    settings: FnnSettings,
    rng: np.random.Generator,
) -> tuple[ArrayDict, Array]:
    """Modifies `states`."""
    states[PAST_ACTIONS][rng.random(len(actions)) < settings.history_dropout] = NO_ACTION
    background = None if encoder.background is None else encoder.background.cpu().numpy()
    default_shift = 0 if spec.env.tiled else settings.shift
    states, [actions] = augment_batch(states, [actions], spec, rng, default_shift, background)
    return states, actions


def validate_weights(network: nn.Module, update_count: int) -> None:
    for name, values in network.state_dict().items():
        if not values.isfinite().all():
            raise DivergenceError(f"{name} is NaN or infinite after {update_count} updates")
