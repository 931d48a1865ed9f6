"""Creates, trains and removes the parts of an FNN, as its labels come and go."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from freshrl.contracts.serialization import Array
from freshrl.feedback import optimization
from freshrl.feedback.buffer import FeedbackBuffer
from freshrl.feedback.network import FeedbackNetwork
from freshrl.feedback.part import FeedbackPart
from freshrl.feedback.registry import FEEDBACK_PARTS
from freshrl.networks.device import to_tensor
from freshrl.networks.fused_adam import FusedAdam
from freshrl.networks.inputs import NetworkInputs

REINITIALIZATION_GROWTH = 2
"""A part starts again once its labels have grown by this factor: early play is a poor sample to normalize by."""
MAX_IMAGE_REINITIALIZATION_LABELS = 24
"""On images, training a part on more labels from the start would leave labelers without questions for minutes."""
LOSS_COLUMNS = ("vote", "weight", "mask", "share")


@dataclass(frozen=True)
class PartTrainer:
    fnn: FeedbackNetwork
    buffer: FeedbackBuffer
    rng: np.random.Generator
    is_pretrained: bool
    """The parts are then never removed or reinitialized."""
    is_stopping: Callable[[], bool]

    def fit(self, is_changed: Array) -> None:
        """`is_changed` marks the rows of the buffer that changed since the last training."""
        fnn, buffer = self.fnn, self.buffer
        for part_type in FEEDBACK_PARTS:
            kinds, part = part_type.list_kinds(fnn.spec), fnn.find_part(part_type)
            rows = buffer.get_answered_rows(kinds)
            if not (buffer["vote"][rows] > 0).any():
                if part and not self.is_pretrained:
                    del fnn.parts[part_type.name]
                continue
            label_count, new_count = buffer.sum_shares(rows), buffer.sum_shares(is_changed & buffer.has_kind(kinds))
            if not part or self._needs_reinitialization(part, label_count):
                part, new_count = fnn.add_part(part_type), label_count
                part.initial_label_count.fill_(label_count)
                optimization.fit_normalization(part.encoder, buffer.get_states(self._sample_rows(rows)))
            part.label_fraction.fill_(label_count / buffer.sum_shares(buffer.get_answered_rows()))
            if new_count:
                self._train(
                    part, rows, optimization.count_updates(new_count, label_count, fnn.settings, part.update_factor)
                )

    def consolidate(self) -> None:
        for part in self.fnn.list_parts():
            if len(rows := self.buffer.get_answered_rows(part.list_kinds(part.spec))):
                update_count = optimization.count_consolidation_updates(self.buffer.sum_shares(rows), part.settings)
                self._train(part, rows, update_count)

    def _needs_reinitialization(self, part: FeedbackPart, label_count: float) -> bool:
        is_too_slow = part.spec.env.image_size and label_count > MAX_IMAGE_REINITIALIZATION_LABELS
        has_grown = label_count >= REINITIALIZATION_GROWTH * float(part.initial_label_count)
        return has_grown and not (is_too_slow or self.is_pretrained)

    def _train(self, part: FeedbackPart, rows: Array, update_count: int) -> None:
        buffer, settings = self.buffer, part.settings
        optimizer = FusedAdam(part.parameters(), settings.learning_rate, settings.weight_decay)
        rates = optimization.list_learning_rates(
            update_count, buffer.sum_shares(rows), settings, is_pretrained=self.is_pretrained
        )
        part.train()
        for rate, batch_rows in zip(rates, part.iterate_batches(buffer, rows, self.rng), strict=False):
            if self.is_stopping():
                break
            states, actions = optimization.augment_examples(
                buffer.get_states(batch_rows),
                buffer.get_actions(batch_rows),
                part.encoder,
                part.spec,
                settings,
                self.rng,
            )
            columns = {name: to_tensor(buffer[name][batch_rows]) for name in LOSS_COLUMNS}
            loss = part.compute_loss(NetworkInputs(states), to_tensor(actions), columns)
            optimizer.learning_rate = rate
            optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            optimizer.step()
        part.eval()
        with torch.no_grad():
            rows = self._sample_rows(rows)
            part.calibrate(NetworkInputs(buffer.get_states(rows)), to_tensor(buffer.get_actions(rows)))
        optimization.validate_weights(part, update_count)

    def _sample_rows(self, rows: Array) -> Array:
        return self.rng.permutation(rows)[: optimization.MAX_NORMALIZATION_ROWS]
