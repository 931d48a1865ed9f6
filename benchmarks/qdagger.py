"""QDagger (Agarwal et al. 2022), as a control for the advised agent: `--set learner.algorithm=qdagger:QDaggerAgent`.

It shares that agent's network and TD loss, but acts by the environment's value alone, which is distilled from the FNN.
One trial in four follows the FNN instead, which supplies the teacher's data and measures its score.
"""

import math
from collections import deque
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional as F

from freshrl.agents.advice import ACTION_REWARD
from freshrl.agents.advised_dqn import AdvisedDqnAgent, AdvisedQNetwork
from freshrl.agents.base import TrainingBatch
from freshrl.agents.trust import TOP_LEVEL
from freshrl.contracts.experience import TrustTrial
from freshrl.contracts.settings import Settings
from freshrl.contracts.state_spec import StateSpec

DISTILLATION_WEIGHT, TEMPERATURE = 3, 0.1
WINDOW_TRIALS = 24


class QDaggerAgent(AdvisedDqnAgent):
    def __init__(self, spec: StateSpec, settings: Settings) -> None:
        super().__init__(spec, settings)
        self._teacher_scores, self._student_scores = (deque[float](maxlen=WINDOW_TRIALS) for _ in range(2))
        self._lowest_score = math.inf
        self.distillation_factor = 1.0

    def create_network(self) -> AdvisedQNetwork:
        network = super().create_network()
        network.mixer.term_weights[:TOP_LEVEL] = torch.tensor([1.0, 0])
        return network

    def record_trials(self, trials: list[TrustTrial]) -> None:
        """d = max(1 - (student - random) / (teacher - random), 0). `random` is the lowest `student` so far."""
        for trial in trials:
            (self._teacher_scores if trial.trust_level == TOP_LEVEL else self._student_scores).append(trial.score)
        if self._teacher_scores and self._student_scores:
            teacher, student = fmean(self._teacher_scores), fmean(self._student_scores)
            self._lowest_score = min(self._lowest_score, student)
            is_behind = student < teacher
            self.distillation_factor = (teacher - student) / (teacher - self._lowest_score) if is_behind else 0

    def compute_loss(self, network: AdvisedQNetwork, batch: TrainingBatch) -> Tensor:
        outputs = []
        with network.register_forward_hook(lambda module, inputs, output: outputs.append(output)):
            td_loss = super().compute_loss(network, batch)
        advice = batch.s_tm1[ACTION_REWARD] / self.settings.shaping.lambda_a
        teacher_probabilities = advice - advice.mean(1, keepdim=True) + 1 / advice.shape[1]
        losses = F.cross_entropy(outputs[0][..., 0] / TEMPERATURE, teacher_probabilities, reduction="none")
        return td_loss + DISTILLATION_WEIGHT * self.distillation_factor * (batch.fnn_weight * losses).mean()
