"""Disjoint seed ranges for evaluation, validation and training. All fit the int32 that many simulators require."""

EVALUATION_SEED = 0
VALIDATION_SEEDS = range(2**30, 2**30 + 2**28)
TRAINING_SEEDS = range(2**30 + 2**28, 2**31 - 2**29)
RETRY_STRIDE = 2**20


def derive_retry_seed(seed: int, attempt: int) -> int:
    """Attempts 0 and 1 use `seed`. Later ones use other seeds, because the failure may be determined by the seed."""
    return (seed + max(0, attempt - 1) * RETRY_STRIDE) % 2**32
