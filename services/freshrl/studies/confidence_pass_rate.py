"""Measures the fraction of an FNN's predictions that pass the confidence gates."""

import numpy as np

from freshrl.contracts.artifacts import FnnHeader
from freshrl.contracts.manifest import RunManifest
from freshrl.feedback.network import build_fnn
from freshrl.feedback.prediction import apply_confidence_gates
from freshrl.networks.inputs import NetworkInputs
from freshrl.runs.minari_export import get_chunk_states, read_chunks
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.object_store import ObjectStore

CHUNK_COUNT, STEPS_PER_CHUNK = 16, 128


def compute_pass_rates(manifest: RunManifest, store: ObjectStore) -> tuple[float, float] | None:
    """For action and for state predictions, on a sample of the stored steps. None if the run has no FNN."""
    if not (artifact := ArtifactSeries(store, "fnn", FnnHeader).read_latest()):
        return None
    spec, rng, rates = manifest.state_spec, np.random.default_rng(0), []
    fnn = build_fnn(spec, manifest.settings.fnn, artifact.arrays).requires_grad_(False)
    for chunk in read_chunks(manifest, store, store.list_keys("chunks")[:CHUNK_COUNT]):  # the keys are random
        rows = rng.choice(np.flatnonzero(chunk.is_transition), STEPS_PER_CHUNK)
        logits = fnn(NetworkInputs(get_chunk_states(chunk, rows, spec.stack_size)))
        rates.append(
            [float(passes.float().mean()) for passes in apply_confidence_gates(logits, manifest.settings.shaping)]
        )
    action_rate, state_rate = np.mean(rates, 0).tolist()
    return action_rate, state_rate
