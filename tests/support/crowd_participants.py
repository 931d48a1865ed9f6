"""Simulated participants of a crowd study. On every clip, the action is good at step 1 and bad at step 2."""

import time
from secrets import token_hex

from freshrl.contracts.owner_api import SignupConfig
from freshrl.labeling.payments import read_payment_report
from freshrl.labeling.session_exits import resolve_session

QUESTIONS = [(1, "action"), (2, "action")]
STUDY_ID = "65f0c1d2e3a4b5c6d7e8f901"


def answer_questions(run, labeler, answer_count, *, is_correct=True, comment=None):
    """Like the page, finish a clip only if all its questions are answered and the quota is not reached."""
    while answer_count and (task := run.task_queue.lease_task(labeler)):
        for question in task.questions[:answer_count]:
            verdict = "good" if (question.step == 1) == is_correct else "bad"
            run.submit_answer(labeler, task.clip, question.step, question.kind, verdict, comment=comment)
        if answer_count > len(task.questions):
            run.task_queue.finish_task(labeler, task.clip)
        answer_count = max(0, answer_count - len(task.questions))


def create_signup_link(run, **config_fields):
    """The run must have gold."""
    config = SignupConfig(**{"consent": "Yes?", "completion_code": "DONE"} | config_fields)
    return run.context.signup_links.find_link(run.context.signup_links.create_link(config))


def build_parameters(participant_id=None, study_id=STUDY_ID):
    return {"PROLIFIC_PID": participant_id or token_hex(12), "STUDY_ID": study_id, "SESSION_ID": token_hex(12)}


def join_study(run, link, parameters=None):
    token = run.context.signup_links.register_participant(link, parameters or build_parameters())
    return run.labeler_repository.authenticate_token(token)


def get_exit_message(run, labeler):
    return resolve_session(run.database, labeler.id, run.manifest.settings.crowd).exit_message


def read_submissions(run):
    return read_payment_report(run.database, run.manifest.run).submissions


def advance_time(monkeypatch, minutes):
    get_time = time.time
    monkeypatch.setattr(time, "time", lambda: get_time() + 60 * minutes)
