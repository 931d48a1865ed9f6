"""Trains the FNN on the feedback buffer."""

from collections.abc import Callable, Collection

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from freshrl.contracts.serialization import Array
from freshrl.contracts.settings import FnnSettings
from freshrl.contracts.state_spec import StateSpec
from freshrl.feedback import optimization
from freshrl.feedback.buffer import FeedbackBuffer
from freshrl.feedback.confidence import pred_action, pred_state
from freshrl.feedback.losses import apply_label_noise, compute_action_loss, compute_state_loss
from freshrl.feedback.network import FeedbackLogits, FeedbackNetwork, build_fnn
from freshrl.feedback.optimization import DivergenceError
from freshrl.feedback.part_training import PartTrainer
from freshrl.networks.device import to_tensor
from freshrl.networks.fused_adam import FusedAdam
from freshrl.networks.inputs import NetworkInputs

NORMALIZATION_EXAMPLES = 64
"""The input normalization is fitted again until this many examples were trained on."""
MAX_STEP_PRIORITY_FACTOR = 4
"""A step of a range or of live play is sampled at most this many times as often as one with zero loss."""
DOUBTFUL_ERROR_PROBABILITY = 0.08
"""A label with at least this error probability is sampled no more often than one with zero loss."""


class FeedbackNetworkTrainer:
    def __init__(self, spec: StateSpec, settings: FnnSettings, rng: np.random.Generator) -> None:
        self._spec, self._settings, self._rng = spec, settings, rng
        self.fnn: FeedbackNetwork = build_fnn(spec, settings)
        self._optimizer = FusedAdam(self.fnn.parameters(), settings.learning_rate, settings.weight_decay)
        self.is_pretrained = False
        """The weights derive from another run's, whose input normalization and trained heads are kept."""

    def fit_changes(
        self, buffer: FeedbackBuffer, label_ids: Collection[int], is_stopping: Callable[[], bool] = lambda: False
    ) -> None:
        """Train the heads and the parts whose labels are among `label_ids`, which were added, changed or withdrawn."""
        is_changed = buffer.has_id(label_ids)
        if new_count := buffer.sum_shares(is_changed & buffer.has_kind(buffer.head_kinds)):
            self.fit(buffer, new_count, is_stopping)
        self._create_part_trainer(buffer, is_stopping).fit(is_changed)

    def fit(self, buffer: FeedbackBuffer, new_count: float, is_stopping: Callable[[], bool] = lambda: False) -> None:
        """Continue to train the paper's heads, for a number of updates proportional to `new_count` changed labels."""
        rows = buffer.get_training_rows()
        is_state_label = buffer["is_state_label"][buffer.get_answered_rows(buffer.head_kinds)]
        has_labels = torch.tensor([not is_state_label.all(), bool(is_state_label.any())])
        self.fnn.has_labels.copy_(has_labels | (self.fnn.has_labels.cpu() & self.is_pretrained))
        if not len(rows):
            return
        label_count = buffer.sum_shares(rows)
        if label_count - new_count < NORMALIZATION_EXAMPLES and not self.is_pretrained:
            states = buffer.get_states(rows[: optimization.MAX_NORMALIZATION_ROWS])
            optimization.fit_normalization(self.fnn.encoder, states)
        self._train(buffer, optimization.count_updates(new_count, label_count, self._settings), is_stopping)

    def consolidate(self, buffer: FeedbackBuffer, is_stopping: Callable[[], bool] = lambda: False) -> None:
        """One long training on all labels. The short ones that keep questions current underfit the newest labels."""
        label_count = buffer.sum_shares(buffer.get_training_rows())
        self._train(buffer, optimization.count_consolidation_updates(label_count, self._settings), is_stopping)
        self._create_part_trainer(buffer, is_stopping).consolidate()

    def _create_part_trainer(self, buffer: FeedbackBuffer, is_stopping: Callable[[], bool]) -> PartTrainer:
        return PartTrainer(self.fnn, buffer, self._rng, self.is_pretrained, is_stopping)

    def _train(self, buffer: FeedbackBuffer, update_count: int, is_stopping: Callable[[], bool]) -> None:
        settings, rows = self._settings, buffer.get_training_rows()
        losses, error_probability = buffer["loss"][rows], buffer.estimate_noise(rows).error_probability
        # Labels are sampled in proportion to their loss. Without this cap, the wrong ones would be memorized.
        max_priority = np.clip(
            settings.easy_weight * DOUBTFUL_ERROR_PROBABILITY / (error_probability + 1e-9), settings.easy_weight, 1
        )
        shares = buffer["share"][rows]
        max_priority[shares < 1] = min(1, MAX_STEP_PRIORITY_FACTOR * settings.easy_weight)
        rates = optimization.list_learning_rates(
            update_count, buffer.sum_shares(rows), settings, is_pretrained=self.is_pretrained
        )
        self.fnn.train()
        for update_index, rate in enumerate(rates):
            if is_stopping():
                break
            self._optimizer.learning_rate = rate
            priorities = shares * np.clip(losses, settings.easy_weight, max_priority)
            cumulative_priority = priorities.cumsum(dtype=np.float64)
            indices = cumulative_priority.searchsorted(self._rng.random(settings.batch) * cumulative_priority[-1])
            losses[indices] = self._update(buffer, rows[indices], error_probability[indices])
            if not np.isfinite(losses[indices]).all():
                raise DivergenceError(f"the loss is NaN or infinite in update {update_index + 1} of {update_count}")
        optimization.validate_weights(self.fnn, update_count)
        buffer["loss"][rows] = losses
        self.fnn.eval()

    def fit_from_scratch(self, buffer: FeedbackBuffer, is_stopping: Callable[[], bool] = lambda: False) -> None:
        """For a new trainer: every label counts as new, and the losses of earlier weights are reset."""
        buffer["loss"][:] = 1
        self.fit(buffer, buffer.sum_shares(buffer.get_training_rows()), is_stopping)
        self._create_part_trainer(buffer, is_stopping).fit(is_changed=np.ones(len(buffer), bool))

    @torch.inference_mode()
    def compute_label_agreement(self, buffer: FeedbackBuffer, rows: Array) -> Array:
        """Whether the FNN predicts each of the good or bad labels in `rows`."""
        logits = self.fnn(NetworkInputs(buffer.get_states(rows)))
        is_action_good = pred_action(logits.action.softmax(-1)).cpu().numpy() == buffer["action"][rows]
        is_good = np.where(
            buffer["is_state_label"][rows], pred_state(logits.state.sigmoid()).cpu().numpy(), is_action_good
        )
        is_agreeing: Array = is_good == (buffer["vote"][rows] > 0)
        return is_agreeing

    def _update(self, buffer: FeedbackBuffer, rows: Array, error_probability: Array) -> Array:
        """Take one gradient step, and return the loss of each row."""
        states, actions = optimization.augment_examples(
            buffer.get_states(rows), buffer["action"][rows], self.fnn.encoder, self._spec, self._settings, self._rng
        )
        losses = compute_example_losses(self.fnn(NetworkInputs(states)), buffer, rows, actions, error_probability)
        self._optimizer.zero_grad()
        losses.mean().backward()  # type: ignore[no-untyped-call]
        self._optimizer.step()
        rate, settings = self._optimizer.learning_rate, self._settings
        self.fnn.encoder.shrink_weights(vector=settings.vector_l1 * rate, history=settings.history_l1 * rate)
        return losses.detach().cpu().numpy()


def compute_example_losses(
    logits: FeedbackLogits, buffer: FeedbackBuffer, rows: Array, actions: Array, error_probability: Array
) -> Tensor:
    """A label trains the heads of its kind, weighted by its mask. "Not sure" trains only the answerability head."""
    vote, is_state_label, mask, weight = (
        to_tensor(buffer[name][rows]) for name in ("vote", "is_state_label", "mask", "weight")
    )
    is_good, is_answered = vote > 0, vote != 0

    def average_heads(head_losses: Tensor) -> Tensor:
        return (mask[:, : head_losses.shape[1]] * apply_label_noise(head_losses, to_tensor(error_probability))).mean(1)

    action_losses = average_heads(compute_action_loss(logits.action, to_tensor(actions), is_good))
    losses = is_answered * torch.where(
        is_state_label, average_heads(compute_state_loss(logits.state, is_good)), action_losses
    )
    if logits.answerability.requires_grad:
        answerability = logits.answerability.gather(1, is_state_label.long()[:, None])[:, 0]
        losses = losses + F.binary_cross_entropy_with_logits(answerability, is_answered.float(), reduction="none")
    return weight * losses
