"""The person-seconds of an answer: measured for a person, and modeled for a simulated teacher."""

from collections.abc import Sequence

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.playback import LOOKAHEAD_SECONDS, count_steps, get_shown_steps_per_second
from freshrl.labeling.labeler_rows import LabelerRow

IDLE_THRESHOLD_SECONDS = 30
"""A longer interval between two answers is a break, and is not counted."""
ANSWER_SECONDS, COMPARISON_SECONDS = 1, 2

type StepRange = tuple[int, int | None]
"""An answer's `step` and `last_step`."""


def measure_answer_seconds(labeler: LabelerRow, task_started_at: float, now: float) -> float:
    """The time since the previous answer. After a break: since the task began, or else the labeler's mean."""
    for start in labeler.last_answered_at, task_started_at:
        if (interval := now - start) < IDLE_THRESHOLD_SECONDS:
            return max(0, interval)  # the clocks of replicas differ
    return min(IDLE_THRESHOLD_SECONDS, labeler.labeling_seconds / max(1, labeler.answered_count))


def model_answer_seconds(env: EnvSpec, answered: StepRange, earlier_answers: Sequence[StepRange]) -> float:
    """`ANSWER_SECONDS`, plus the playback of the steps that the clip's `earlier_answers` did not show.

    The page plays a clip from its start to each question, and then the lookahead. The lookahead counts in full, because
    a teacher's clip ends sooner after its last question than a person's.
    """
    lookahead_steps = count_steps(env, LOOKAHEAD_SECONDS)
    stop, *earlier_stops = (max(step + lookahead_steps, last or 0) for step, last in (answered, *earlier_answers))
    return ANSWER_SECONDS + max(0, stop - max(earlier_stops, default=0)) / get_shown_steps_per_second(env)


def model_comparison_seconds(env: EnvSpec, segments: Sequence[tuple[int, int]]) -> float:
    """`COMPARISON_SECONDS`, plus the playback of the longer segment: the two play side by side."""
    step_count = max((stop - start for start, stop in segments), default=0)
    return COMPARISON_SECONDS + step_count / get_shown_steps_per_second(env)
