"""Compares a candidate policy's validation with that of the best policy so far."""

import math
from statistics import fmean, pstdev, pvariance
from typing import Literal

from freshrl.contracts.artifacts import PolicyHeader, ValidationResult

type Comparison = Literal["better", "similar", "tie", "worse"]

REJECTION_STANDARD_ERRORS = 2
SLOW_STEPS_PER_SECOND = 100
"""A run that has collected steps at a lower mean rate has a slow environment."""


def compare_policies(candidate: PolicyHeader, best: PolicyHeader, *, is_complete: bool) -> Comparison:
    """`is_complete` is False if the candidate's validation was interrupted.

    Episodes without a valid score count first, because a truncated score would hide them. A candidate with more
    labels is better within one standard error: it has been trained on more of the rare states that validation misses.
    One that was only trained for longer is "similar" there: it is as likely to be better, because the record is the
    maximum of noisy means. In a slow environment it is similar unless significantly worse: validations then have few
    episodes, and the learner is far from converged.
    """
    candidate_result, best_result = candidate.validation, best.validation
    if not candidate_result or not best_result:
        return "worse"
    if (record := get_record_score(best_result)) is None or candidate_result.stalled:
        candidate_rank, best_rank = _get_rank(candidate_result), _get_rank(best_result)
        return "better" if candidate_rank > best_rank else "tie" if candidate_rank == best_rank else "worse"
    if not is_complete and len(candidate_result.scores) < len(best_result.scores):
        score, tolerance = min(candidate_result.scores), 0.0  # on fewer episodes, even the minimum must be higher
    else:
        score, tolerance = fmean(candidate_result.scores), _compute_standard_error(candidate_result, best_result)
    if math.isclose(score, fmean(best_result.scores)) or math.isclose(score, record):
        return "tie"
    if score > record - tolerance * (candidate.labels > best.labels):
        return "better"
    is_continuation = candidate.updates > best.updates and candidate.trust == best.trust
    if is_complete and candidate.steps < SLOW_STEPS_PER_SECOND * candidate.seconds:
        tolerance = max(tolerance, REJECTION_STANDARD_ERRORS * _compute_welch_error(candidate_result, best_result))
    return "similar" if is_continuation and score > record - tolerance else "worse"


def is_clearly_worse(candidate: PolicyHeader, best: PolicyHeader) -> bool:
    """True if more episodes are unlikely to get `candidate` selected."""
    candidate_result, best_result = candidate.validation, best.validation
    if not (candidate_result and candidate_result.scores and best_result) or best_result.stalled:
        return False
    margin = REJECTION_STANDARD_ERRORS * _compute_standard_error(candidate_result, best_result)
    return fmean(candidate_result.scores) + margin < fmean(best_result.scores)


def get_record_score(best: ValidationResult) -> float | None:
    """The highest mean so far. Candidates are compared with it, so that a series of near ties cannot drift down."""
    if best.stalled:
        return None
    return max(fmean(best.scores), -math.inf if best.record is None else best.record)


def _compute_standard_error(candidate: ValidationResult, best: ValidationResult) -> float:
    """Of the difference between the means, if both policies' scores vary as much as the best one's."""
    return pstdev(best.scores) * math.sqrt(1 / len(candidate.scores) + 1 / len(best.scores))


def _compute_welch_error(*results: ValidationResult) -> float:
    """From each policy's own variance. In a few episodes, the best one's may have missed its failures."""
    return math.sqrt(sum(pvariance(result.scores) / len(result.scores) for result in results))


def _get_rank(validation: ValidationResult) -> tuple[float, float]:
    return -validation.stalled / (validation.stalled + len(validation.scores)), fmean(validation.scores or [0])
