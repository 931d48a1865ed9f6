"""Checks an answer against its clip and the action space. The API, imports and the label browser share the rules."""

from collections.abc import Sequence
from typing import Protocol

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.labels import VERDICTS_BY_KIND, Verdict
from freshrl.contracts.messages import LabelKind
from freshrl.labeling.errors import RequestError

BOUNDS_TOLERANCE = 1e-6
"""Relative to a dimension's range. Bounds are float32, so a bound of 0.7 is stored as 0.69999999."""


class AnswerFields(Protocol):
    @property
    def verdict(self) -> Verdict: ...
    @property
    def better(self) -> int | None: ...
    @property
    def better_vector(self) -> Sequence[float] | None: ...
    @property
    def last_step(self) -> int | None: ...


def has_comparison(questions: Sequence[dict[str, object]]) -> bool:
    """`questions` is the column `clips.questions`."""
    return any(question["kind"] == "comparison" for question in questions)


def validate_answer(
    env: EnvSpec, clip_actions: Sequence[int], step: int, kind: LabelKind, answer: AnswerFields, *, is_comparison: bool
) -> None:
    """`is_comparison` is True if the clip holds two segments."""
    if not 0 <= step < len(clip_actions):
        raise RequestError(f"the clip has no step {step}: expected a step in [0, {len(clip_actions)})")
    if is_comparison and (step, kind, answer.last_step) != (0, "comparison", None):
        raise RequestError("the clip is a comparison, which requires step=0, kind='comparison' and no last_step")
    if kind == "comparison" and not is_comparison:
        raise RequestError("kind='comparison' is invalid: the clip does not have two segments")
    if answer.verdict not in VERDICTS_BY_KIND[kind]:
        raise RequestError(
            f"verdict={answer.verdict!r} is invalid for kind={kind!r}: expected {' or '.join(VERDICTS_BY_KIND[kind])}"
        )
    if answer.last_step is not None and not step <= answer.last_step < len(clip_actions):
        raise RequestError(f"last_step={answer.last_step} is invalid: expected a step in [{step}, {len(clip_actions)})")
    is_correctable = kind in ("action", "takeover") and answer.verdict == "bad"
    if answer.better is not None:
        _validate_better_action(env, answer.better, clip_actions[step], is_correctable=is_correctable)
    if answer.better_vector is not None:
        _validate_better_vector(env, answer.better_vector, is_correctable=is_correctable)


def _validate_better_action(env: EnvSpec, better_action: int, taken_action: int, *, is_correctable: bool) -> None:
    if env.bounds:
        raise RequestError(f"better={better_action} is invalid: the actions are continuous, so use better_vector")
    if not is_correctable or better_action == taken_action or better_action >= len(env.actions):
        raise RequestError(
            f"better={better_action} is invalid: it requires kind='action' and an index in [0, {len(env.actions)}) "
            f"other than the action taken ({taken_action})"
        )


def _validate_better_vector(env: EnvSpec, vector: Sequence[float], *, is_correctable: bool) -> None:
    if not env.bounds:
        raise RequestError("better_vector is invalid: the actions are discrete, so use better")
    if not is_correctable:
        raise RequestError("better_vector requires kind='action' and verdict='bad'")
    if len(vector) != len(env.bounds):
        raise RequestError(f"better_vector has {len(vector)} values, expected {len(env.bounds)}")
    for index, (value, (low, high)) in enumerate(zip(vector, env.bounds, strict=True)):
        tolerance = BOUNDS_TOLERANCE * (high - low)
        if not low - tolerance <= value <= high + tolerance:
            raise RequestError(f"better_vector[{index}]={value:g} is out of bounds: expected [{low:g}, {high:g}]")
