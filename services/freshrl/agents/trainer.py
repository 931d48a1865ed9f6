"""Trains any `Agent` from replay: the target network, the optimizer, the weight average and checkpoints."""

import copy
from collections.abc import Callable
from concurrent.futures import Executor, Future, wait
from typing import Any

import numpy as np
import torch
from torch.optim.swa_utils import get_ema_multi_avg_fn

from freshrl.agents.advice import SELECTED_LEVEL_KEY, TRUST_LEVEL, join_policy_weights, split_policy_weights
from freshrl.agents.base import Agent, AgentNetwork, TrainingBatch
from freshrl.agents.transition_sampler import TransitionSampler
from freshrl.agents.trust import TOP_LEVEL, TRUST_LEVELS, TrustSelector
from freshrl.contracts.array_dict import ArrayDict, index_arrays
from freshrl.contracts.experience import Chunk, TrustTrial
from freshrl.contracts.serialization import Array
from freshrl.feedback.network import FeedbackNetwork
from freshrl.networks.acceleration.accelerator import Accelerator
from freshrl.networks.acceleration.cuda_graph import CudaGraphStep
from freshrl.networks.acceleration.lazy_adam import ClippedAdam
from freshrl.networks.augmentation import augment_batch
from freshrl.networks.device import get_device, to_tensor
from freshrl.networks.inputs import NetworkInputs
from freshrl.networks.weights import export_weights, load_weights

TARGET_BATCH_SIZE = 256
"""Targets are computed for this many transitions at once, which is cheaper than for each batch."""
NORMALIZATION_SAMPLES = 1024


class OffPolicyTrainer:
    """With a `prefetcher`, the next batches are sampled in its thread while the current ones are trained on."""

    def __init__(
        self,
        agent: Agent[Any],
        rng: np.random.Generator,
        prefetcher: Executor | None = None,
        accelerator: Accelerator = Accelerator(),  # noqa: B008 (it is frozen)
    ) -> None:
        self._agent, self._rng, self._prefetcher, self._accelerator = agent, rng, prefetcher, accelerator
        self._settings, self._exploration = agent.settings.learner, agent.create_exploration()
        self.sampler = TransitionSampler(agent.spec, agent.settings, is_advised=agent.is_advised)
        self._trust_selector, self._fnn_weights = TrustSelector(), dict[str, Array]()
        self.replay, self.update_count = self.sampler.replay, 0

        self.online_network: AgentNetwork = agent.build_network(accelerator)
        self._target_network = copy.deepcopy(self.online_network).requires_grad_(False)
        self._selection_network = self.online_network if self._settings.double else self._target_network
        if prefetcher and self._settings.double:  # its thread must not read weights during an update
            self._selection_network = copy.deepcopy(self._target_network)
        self.ema_network = (
            copy.deepcopy(self._target_network) if self._settings.average_updates > 1 else self.online_network
        )
        """The exponential moving average of the online network, which is published as the policy."""
        self._parameter_pairs = list(self.ema_network.parameters()), list(self.online_network.parameters())

        self._optimizer = ClippedAdam(self.online_network, self._settings.learning_rate, lazy=accelerator.lazy_adam)
        self._train_on_batch: Callable[[TrainingBatch], None] = self._take_gradient_step
        if accelerator.cuda_graph and get_device().type == "cuda":
            self._train_on_batch = CudaGraphStep(self._take_gradient_step, self._wait_for_prefetch)
        self._has_loaded_weights = False
        self._loss_sum, self._loss_count = torch.zeros((), device=get_device()), 0
        self._batches: list[TrainingBatch] = []
        self._prefetch: Future[list[TrainingBatch]] | None = None

    def update(self) -> None:
        settings = self._settings
        if self.update_count == 0 and not self._has_loaded_weights:
            frames = self.replay.get_frames(self.replay.sample(NORMALIZATION_SAMPLES, self._rng))
            self.online_network.encoder.fit_normalization(frames)
            self.ema_network.load_state_dict(self.online_network.state_dict())
        if self.update_count % settings.target_period == 0:
            self._discard_batches()
            self._target_network.load_state_dict(self.online_network.state_dict())

        self._train_on_batch(self.get_next_batch())
        self.update_count += 1
        self._loss_count += 1
        if self.ema_network is not self.online_network:
            decay = 1 - 1 / min(settings.average_updates, self.update_count)
            get_ema_multi_avg_fn(decay)(*self._parameter_pairs, None)  # type: ignore[no-untyped-call]

    @property
    def trained_steps(self) -> int:
        """The environment steps that `update_count` corresponds to at the replay ratio."""
        return int(self.update_count * self._settings.batch / self._settings.samples_per_step)

    @property
    def trust(self) -> float | None:
        """None unless the agent is advised and has an FNN."""
        return TRUST_LEVELS[int(self.online_network.get_buffer(SELECTED_LEVEL_KEY))] if self._fnn_weights else None

    def pop_mean_loss(self) -> float | None:
        """Of the updates since the last call. It synchronizes with the GPU, which an update does not."""
        mean_loss = self._loss_sum.item() / self._loss_count if self._loss_count else None
        self._loss_sum.zero_()
        self._loss_count = 0
        return mean_loss

    def add_chunk(self, key: str, chunk: Chunk, *, is_new: bool = True) -> list[str]:
        """Returns the keys of the chunks evicted from replay. `is_new` is False for a chunk from before a restart."""
        self._wait_for_prefetch()
        if is_new:
            self.sampler.add_reward_statistics(chunk)
            self.update_trust(chunk.header.trust_trials)
        return self.sampler.add_chunk(key, chunk)

    def update_trust(self, trials: list[TrustTrial]) -> None:
        """With `shaping.game_weight` 0 feedback is the objective, whatever the scores."""
        if self._fnn_weights and trials and self._agent.settings.shaping.game_weight:
            self._agent.record_trials(trials)
            self._trust_selector.add_trials(trials)
            level = self.online_network.get_buffer(SELECTED_LEVEL_KEY)
            level.fill_(self._trust_selector.select_level(int(level)))

    def set_feedback_network(self, fnn: FeedbackNetwork, label_count: int) -> None:
        """Shape every later update with `fnn`, which the caller must not modify."""
        self._discard_batches()
        self.sampler.set_feedback_network(fnn, label_count)
        if self._agent.is_advised:
            self._fnn_weights = export_weights(fnn)
            if (
                self._trust_selector.discard_outdated_trials(label_count)
                or not self._agent.settings.shaping.game_weight
            ):
                self.online_network.get_buffer(SELECTED_LEVEL_KEY).fill_(TOP_LEVEL)

    def get_next_batch(self) -> TrainingBatch:
        if not self._batches and self._prefetcher:
            self._batches = (self._prefetch or self._submit_prefetch(self._prefetcher)).result()
            self._prefetch = self._submit_prefetch(self._prefetcher)
        elif not self._batches:
            self._batches = self._sample_batches(self.trained_steps)
        return self._batches.pop()

    def export_policy(self) -> ArrayDict:
        """The weights that `Policy.from_weights` takes."""
        for average, latest in zip(self.ema_network.buffers(), self.online_network.buffers(), strict=True):
            average.copy_(latest)
        return join_policy_weights(export_weights(self.ema_network), self._fnn_weights)

    def export_checkpoint(self) -> ArrayDict:
        """A copy, which later updates do not change."""
        parts = {prefix: export_weights(network) for prefix, network in self._networks_by_prefix.items()}
        parts |= {f"adam{index}": state for index, state in enumerate(self._optimizer.export_state())}
        parts["rewards"] = {"totals": self.sampler.reward_normalizer.totals.copy()}
        return {f"{prefix}/{name}": array for prefix, arrays in parts.items() for name, array in arrays.items()}

    def load_checkpoint(self, arrays: ArrayDict, update_count: int) -> None:
        """Call before the first update: a CUDA graph would keep using the Adam state that this replaces."""

        def select_part(prefix: str) -> ArrayDict:
            return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

        for prefix, network in self._networks_by_prefix.items():
            load_weights(network, select_part(f"{prefix}/"))
        self.sampler.reward_normalizer.totals[:] = arrays.get("rewards/totals", 0)
        self._optimizer.load_state(
            [select_part(f"adam{index}/") for index, _ in enumerate(self.online_network.parameters())]
        )
        self.update_count = update_count

    def load_policy(self, weights: ArrayDict, update_count: int) -> None:
        """Resume from a policy's weights alone, with a new optimizer state."""
        for network in self._networks_by_prefix.values():
            load_weights(network, split_policy_weights(weights)[0])
        self.update_count, self._has_loaded_weights = update_count, True

    @property
    def _networks_by_prefix(self) -> dict[str, AgentNetwork]:
        return {"online": self.online_network, "target": self._target_network, "agent": self.ema_network}

    def _take_gradient_step(self, batch: TrainingBatch) -> None:
        loss = self._agent.compute_loss(self.online_network.train(), batch)
        self.online_network.eval()
        self._optimizer.step(loss)
        self._loss_sum.add_(loss.detach())

    @torch.no_grad()
    def _sample_batches(self, trained_steps: int) -> list[TrainingBatch]:
        batch_size = self._settings.batch
        count = max(1, TARGET_BATCH_SIZE // batch_size) * batch_size
        # The actors' current rate, not that of the sampled steps: the policy must suit the exploration to come.
        alpha = float(self._exploration.compute_rates(trained_steps).mean())
        sample = self.sampler.sample(count, self._rng)
        if self._agent.is_advised:  # without an FNN, the actors use level 0
            level = int(self._selection_network.get_buffer(SELECTED_LEVEL_KEY)) if self._fnn_weights else 0
            sample.s_t.extend({TRUST_LEVEL: np.full(count, level)})
        target = self._agent.compute_targets(
            to_tensor(sample.r_t),
            to_tensor(sample.discount_t),
            sample.s_t,
            self._selection_network,
            self._target_network,
            alpha,
        )
        s_tm1, actions = augment_batch(
            sample.s_tm1, [sample.a_tm1, sample.greedy, sample.fnn_action], self._agent.spec, self._rng
        )
        a_tm1, greedy, fnn_action = map(to_tensor, actions)
        columns = a_tm1, greedy, target, target.new_full((count,), alpha), fnn_action, to_tensor(sample.fnn_weight)
        return [
            TrainingBatch(
                self._accelerator.prepare_inputs(
                    NetworkInputs(index_arrays(s_tm1, rows)).extend(index_arrays(sample.advice_tm1, rows))
                ),
                *(column[rows] for column in columns),
            )
            for rows in (slice(start, start + batch_size) for start in range(0, count, batch_size))
        ]

    def _submit_prefetch(self, prefetcher: Executor) -> Future[list[TrainingBatch]]:
        if self._settings.double:
            self._selection_network.load_state_dict(self.online_network.state_dict())
        return prefetcher.submit(self._sample_batches, self.trained_steps)

    def _wait_for_prefetch(self) -> None:
        if self._prefetch:
            wait([self._prefetch])

    def _discard_batches(self) -> None:
        self._wait_for_prefetch()
        self._batches, self._prefetch = [], None
