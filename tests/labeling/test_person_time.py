"""Person-seconds. The bandit runs at 15 steps per second, so the page shows 7.5, and the lookahead has 30 steps."""

import re
import time

import pytest

from command_line import get_cli_status
from freshrl.contracts import playback
from freshrl.labeling.api.app import STATIC_FILES
from labeled_clips import SEGMENTS, lease_new_clip


def test_teacher_is_charged_each_shown_step_once_and_a_second_per_answer(make_run):
    run = make_run()
    teacher = run.create_labeler("scripted", "teacher")
    clip_id = lease_new_clip(run, teacher)  # it ends 11 steps after the question, before the lookahead would
    answers = [(1, "good"), (1, "good"), (4, "bad"), (2, "unsure"), (4, "good")]
    totals = [run.submit_answer(teacher, clip_id, step, "action", verdict).person_seconds for step, verdict in answers]
    assert totals == pytest.approx([31 / 7.5 + 1, 31 / 7.5 + 1, 34 / 7.5 + 2, 34 / 7.5 + 3, 34 / 7.5 + 4])
    assert get_cli_status(run.location.run_directory)["person_minutes"] == pytest.approx(totals[-1] / 60)


def test_teacher_is_charged_the_longer_segment_and_two_seconds_per_comparison(make_run):
    run = make_run()
    teacher = run.create_labeler("scripted", "teacher")
    clip_id = lease_new_clip(run, teacher, SEGMENTS)
    verdicts = "first", "first", "equal"
    totals = [run.submit_answer(teacher, clip_id, 0, "comparison", verdict).person_seconds for verdict in verdicts]
    assert totals == pytest.approx([6 / 7.5 + 2, 6 / 7.5 + 2, 6 / 7.5 + 4])


def test_person_time_is_measured_without_breaks_or_retries(make_run, monkeypatch):
    run = make_run()
    person = run.create_labeler("ann")
    clip_id, start = lease_new_clip(run, person), time.time()
    totals = []
    for elapsed_seconds, verdict in (10, "good"), (12, "good"), (14, "bad"), (3600, "good"):
        monkeypatch.setattr(time, "time", lambda: start + elapsed_seconds)  # noqa: B023
        totals.append(run.submit_answer(person, clip_id, 1, "action", verdict).person_seconds)
    first = totals[0]  # includes the time between the lease and `start`
    assert first >= 10
    assert totals[1:] == pytest.approx([first, first + 4, 2 * (first + 4)])  # a break counts as the mean per answer


@pytest.mark.parametrize("name", ["LOOKAHEAD_SECONDS", "MAX_FULL_SPEED_STEPS_PER_SECOND"])
def test_cost_model_has_the_constants_of_the_page(name):
    scripts = "".join(path.read_text() for path in STATIC_FILES.values() if path.suffix == ".js")
    assert set(map(float, re.findall(rf"const {name} = ([\d.]+);", scripts))) == {getattr(playback, name)}
