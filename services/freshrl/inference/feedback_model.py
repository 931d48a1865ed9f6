"""A run's FNN, as a function of an environment's observations."""

from typing import Any, NamedTuple, Self

import torch

from freshrl.contracts.array_dict import ArrayDict
from freshrl.contracts.artifacts import FnnHeader
from freshrl.contracts.errors import FreshError
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.serialization import Array
from freshrl.feedback.confidence import compute_state_confidence
from freshrl.feedback.network import FeedbackNetwork, build_fnn
from freshrl.feedback.prediction import ACTION_CONFIDENCE
from freshrl.inference.state_builder import StateBuilder
from freshrl.networks.inputs import NetworkInputs
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.object_store import ObjectStore


class FeedbackProbabilities(NamedTuple):
    """A batch adds a leading axis. A field is None if the FNN was trained on no label of its kind."""

    action_good: Array | None
    """[actions]: the probability that each of the run's actions is the good one. They sum to 1."""
    action_confidence: Array | None
    """The paper's c_a."""
    state_good: Array | None
    state_confidence: Array | None
    """The paper's c_s."""


class FeedbackModel:
    """`label_count` is the number of labels that `fnn` was trained on."""

    def __init__(self, manifest: RunManifest, fnn: FeedbackNetwork, label_count: int = 0) -> None:
        self.manifest, self.fnn, self.label_count = manifest, fnn, label_count
        self._state_builder = StateBuilder(manifest.state_spec)

    @classmethod
    def load(cls, manifest: RunManifest, store: ObjectStore) -> Self:
        """The run's latest FNN."""
        if not (artifact := ArtifactSeries(store, "fnn", FnnHeader).read_latest()):
            raise FreshError("this run has no feedback network, because it has not been trained on any labels yet")
        fnn = build_fnn(manifest.state_spec, manifest.settings.fnn, artifact.arrays)
        return cls(manifest, fnn, artifact.header.label_count)

    @torch.inference_mode()
    def predict(
        self, observation: Any, state: ArrayDict | None = None, episode_start: Any = None
    ) -> FeedbackProbabilities:
        """Takes the arguments of `Policy.predict`. Without `state`, a raw observation is the first of an episode."""
        batch = self._state_builder.parse_observation(observation)
        logits = self.fnn(NetworkInputs(self._state_builder.build_states(batch, state, episode_start)))
        f, g = logits.action.softmax(-1), logits.state.sigmoid()
        c_a = ACTION_CONFIDENCE[self.manifest.settings.shaping.confidence](f)
        fields = f.mean(1)[:, : self.manifest.state_spec.action_count], c_a, g.mean(1), compute_state_confidence(g)
        has_action_labels, has_state_labels = self.fnn.has_labels.tolist()
        is_trained = [has_action_labels and not self.manifest.env.bounds] * 2 + [has_state_labels] * 2
        return FeedbackProbabilities(
            *(
                batch.restore_shape(field.cpu().numpy()) if is_known else None
                for field, is_known in zip(fields, is_trained, strict=True)
            )
        )
