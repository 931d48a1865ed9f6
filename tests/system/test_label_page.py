"""The labeler's page in real Chromium, on real Bowling."""

import base64
import random

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from browser import activate_control, assert_accessible, read_stored_answers, start_labeling, wait_for_question
from freshrl.contracts import object_keys
from freshrl.contracts.artifacts import PolicyHeader, ValidationResult
from freshrl.contracts.owner_api import SignupConfig
from freshrl.runs.create import prepare_run
from in_process_run import DQN_SETTINGS
from polling import wait_until

BUTTON_IDS_BY_KEY = {"g": "good", "b": "bad", "n": "not-sure", "j": "other-good", "k": "other-bad", "u": "undo"}


def press_and_expect_counts(page, key, label_count, unsure_count=0):
    """Press `key` at the next question and wait for the expected counts. Return the question's step."""
    step = wait_for_question(page)
    activate_control(page, BUTTON_IDS_BY_KEY.get(key) or f"better-{int(key) - 1}", key)
    expect(page.locator("#label-count")).to_have_text(str(label_count))
    expect(page.locator("#unsure-count")).to_have_text(str(unsure_count))
    return step


def read_canvas_pixels(page, canvas_id):
    png = base64.b64decode(page.evaluate(f"{canvas_id}.toDataURL()").partition(",")[2])
    return cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR_RGB)


def read_cropped_frames(run, clip_id):
    top, bottom, left, right = run.manifest.env.shown_region or run.manifest.env.playfield
    return run.read_clip(clip_id).rgb_frames[:, top:bottom, left:right]


@pytest.mark.parametrize("page", ["desktop"], indirect=True)
def test_key_press_changes_learner_rewards(make_run, page):
    settings = DQN_SETTINGS | {"shaping__centre": False, "shaping__game_weight": 0, "labeling__state_share": 0}
    run = make_run("bowling", fnn__retrain_answers=1, fnn__mask_share=1, **settings)
    run.fill_queue()
    trainer = run.learner.trainer
    run.step_services(run.learner, until=lambda: all(key in trainer.replay for key in run.store.list_keys("chunks")))
    replay_indices = np.flatnonzero(trainer.replay.is_transition)

    def compute_feedback_rewards():
        return trainer.sampler.compute_feedback_rewards(trainer.replay.get_n_step_indices(replay_indices, 1))[:, 0]

    assert not compute_feedback_rewards().any()
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        press_and_expect_counts(page, "g", label_count=1)
        [label] = read_stored_answers(run)
        is_same_action = trainer.replay.action[replay_indices] == run.read_clip(label.clip).actions[label.step]
        run.step_services(run.trainer, run.learner, until=lambda: compute_feedback_rewards().any())
        assert compute_feedback_rewards()[is_same_action] == pytest.approx(0.2)  # λ_a, on earlier experience
        assert not compute_feedback_rewards()[~is_same_action].any()

        press_and_expect_counts(page, "u", label_count=0)
        press_and_expect_counts(page, "b", label_count=1)
        assert [answer.verdict for answer in read_stored_answers(run)] == ["bad"]
        run.step_services(run.trainer, run.learner, until=lambda: not compute_feedback_rewards()[is_same_action].any())


def test_new_labeler_sees_instructions_and_can_submit_every_answer_kind(make_run, page):
    run = make_run("bowling", labeling__state_share=0)
    prepare_run(run.location, run.manifest.env, {})
    for version, score in (1, 30), (2, 180):
        result = ValidationResult(scores=[score], stalled=0)
        header = PolicyHeader(epoch=1, version=version, steps=9, updates=9, labels=version, validation=result)
        run.store.put(object_keys.format_validation_key(1, version), header.model_dump_json().encode())
    with run.serve_labeling() as base_url:
        page.goto(run.create_link(base_url, name="<b>Name</b>"))
        expect(page.locator("#instructions-dialog")).to_contain_text("too early to curve")
        expect(page.locator("#examples img").last).to_have_js_property("naturalWidth", 160)
        assert_accessible(page)
        start_labeling(page)
        expect(page.locator("#empty-message")).to_be_visible()
        expect(page.locator("#labeler-name")).to_have_text("<b>Name</b>")
        expect(page.locator("#score-summary")).to_have_text(": 30 at first, 180 now")
        run.step_services(run.trainer, run.actor, until=lambda: run.store.list_keys("clips"))

        first_step = wait_for_question(page)  # the page finds the new clip by polling
        rgb_frame = read_canvas_pixels(page, "canvas")
        assert_accessible(page)
        for selector in "#canvas", "#lookahead", "#action-badge", "#good", "#undo":
            expect(page.locator(selector)).to_be_in_viewport(ratio=1)
        page.fill("#comment", "bad <i>key</i>")
        page.keyboard.press("Enter")
        press_and_expect_counts(page, "g", label_count=1)
        second_step = press_and_expect_counts(page, "n", label_count=1, unsure_count=1)
        third_step = wait_for_question(page)
        activate_control(page, "forward", "ArrowRight")
        press_and_expect_counts(page, "k", label_count=2, unsure_count=1)
        assert wait_for_question(page) == third_step
        better_action = next(action for action in (2, 3) if page.locator(f"#better-{action}").is_enabled())
        press_and_expect_counts(page, str(better_action + 1), label_count=3, unsure_count=1)
        assert [answer[1:] for answer in read_stored_answers(run)] == [
            (first_step, "action", "good", None, "bad <i>key</i>"),
            (second_step, "action", "unsure", None, None),
            (third_step + 1, "state", "bad", None, None),
            (third_step, "action", "bad", better_action, None),
        ]
        assert (rgb_frame == read_cropped_frames(run, read_stored_answers(run)[0].clip)[first_step]).all()


def test_playback_controls_seek_and_block_answers_while_playing(make_run, page):
    run = make_run("skiing")
    run.fill_queue()
    labeler = run.create_labeler()
    while (task := run.task_queue.lease_task(labeler)).questions[0].step < 4:
        run.task_queue.finish_task(labeler, task.clip)
        run.fill_queue()
    rgb_frames, question_step = read_cropped_frames(run, task.clip), task.questions[0].step
    page.clock.install()
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        wait_for_question(page)
        page.clock.pause_at(page.evaluate("Date.now() / 1000 + 5"))
        activate_control(page, "replay", "r")
        page.keyboard.press("g")
        expect(page.locator("#good")).to_be_disabled()
        page.clock.run_for(70)
        activate_control(page, "pause", "p")
        assert wait_for_question(page) == 2
        activate_control(page, "back", "ArrowLeft")
        assert (read_canvas_pixels(page, "canvas") == rgb_frames[1]).all()
        assert (read_canvas_pixels(page, "lookahead") == rgb_frames[:32][-1]).all()
        page.locator("#scrubber").fill("3")
        assert (read_canvas_pixels(page, "canvas") == rgb_frames[3]).all()
        activate_control(page, "pause", "p")
        page.clock.resume()
        assert wait_for_question(page) == question_step

        with page.expect_response(f"**/clips/{task.clip}/finish"):
            activate_control(page, "skip", "s")
        wait_for_question(page)
        assert run.task_queue.lease_task(labeler).clip != task.clip and read_stored_answers(run) == []


@pytest.mark.parametrize("page", ["desktop"], indirect=True)
def test_random_key_sequences_keep_page_responsive_and_counts_correct(make_run, page):
    run, key_rng = make_run("toy_envs:Rewarded-v0", labeling__queue_questions=120), random.Random(0)
    run.fill_queue()
    run.step_services(
        run.labeling,
        run.trainer,
        run.actor,
        until=lambda: run.task_queue.get_queue_depth(for_teacher=False).question_count > 60,
    )
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        for _ in range(15):
            wait_for_question(page)
            page.locator("#scrubber").press("End")
            for key in key_rng.choices([*"gbnjkussrp12", "ArrowLeft"], k=3):
                page.keyboard.press(key)
            page.keyboard.press("s" if key_rng.random() < 0.3 else "r")
            if not run.task_queue.get_queue_depth(for_teacher=False).question_count:
                run.fill_queue()
        wait_for_question(page)
        wait_until(lambda: page.evaluate("Object.keys(localStorage)") == ["speed"])
        expected_label_count = sum(answer.verdict != "unsure" for answer in read_stored_answers(run))
        expect(page.locator("#label-count")).to_have_text(str(expected_label_count))
        expect(page.locator("#notice")).to_be_empty()


def test_undo_returns_to_finished_clip(make_run, page):
    run = make_run("bowling")
    run.fill_queue()
    task = run.task_queue.lease_task(run.create_labeler())
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        question_count = len(task.questions)
        for index in range(question_count):
            last_step = press_and_expect_counts(page, "g", label_count=index + 1)
        next_clip_step = press_and_expect_counts(page, "u", label_count=question_count - 1)
        assert press_and_expect_counts(page, "b", label_count=question_count) == last_step
        assert press_and_expect_counts(page, "g", label_count=question_count + 1) == next_clip_step
    assert [(answer.clip == task.clip, answer.verdict) for answer in read_stored_answers(run)[-2:]] == [
        (True, "bad"),
        (False, "good"),
    ]


def test_offline_answer_is_delivered_once_after_page_close_and_lease_expiry(make_run, page):
    run = make_run("bowling", labeling__lease_seconds=0.1)
    run.fill_queue()
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        step = wait_for_question(page)
    activate_control(page, "good", "g")
    expect(page.locator("#offline-banner")).to_be_visible()
    page.goto("about:blank")
    other_labeler = run.create_labeler("other")
    reassigned_clip_id = wait_until(lambda: run.task_queue.lease_task(other_labeler)).clip
    with run.serve_labeling(port=int(base_url.rpartition(":")[2])):
        for _ in range(2):
            page.goto(run.create_link(base_url))  # a new token, as a crowd platform or a resumed run issues
            expect(page.locator("#label-count")).to_have_text("1")
            wait_for_question(page)
        expect(page.locator("#offline-banner")).to_be_hidden()
    assert [(answer.clip, answer.step, answer.verdict) for answer in read_stored_answers(run)] == [
        (reassigned_clip_id, step, "good")
    ]


def test_crowd_labeler_consents_fills_quota_and_is_redirected(make_run, page):
    run = make_run("bowling")
    run.fill_queue()
    with run.serve_labeling() as base_url:
        completion_url = f"{base_url}/submissions/complete?cc=C0DE"
        page.route(completion_url, lambda route: route.fulfill(body="Thanks"))
        signup_config = SignupConfig(
            consent="<script>no</script> We keep answers.",
            quota=2,
            completion_url=completion_url,
            completion_code="C0DE",
        )
        link = f"{base_url}/join/{run.insert_legacy_crowd_link(signup_config)}/"
        page.goto(link + "?PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID=s")
        expect(page.locator("#notice")).to_contain_text("lacks PROLIFIC_PID, SESSION_ID")
        page.goto(link + "?PROLIFIC_PID=p1&STUDY_ID=s&SESSION_ID=x")
        expect(page.locator("#consent")).to_have_text(signup_config.consent)
        assert_accessible(page)
        page.click("#decline")
        assert not run.moderation.get_report().labelers
        page.click("#agree")
        start_labeling(page)
        press_and_expect_counts(page, "g", label_count=1)
        expect(page.locator("#quota-remaining")).to_contain_text("1 to go")
        assert "C0DE" not in page.evaluate(
            "async () => JSON.stringify(await (await import('./api.js')).callApi('GET', 'session'))"
        )
        press_and_expect_counts(page, "b", label_count=2)
        expect(page.locator("#completion-code")).to_contain_text("C0DE")
        page.wait_for_url(completion_url)
    [labeler] = run.moderation.get_report().labelers
    assert (labeler.answered, labeler.visit) == (2, {"PROLIFIC_PID": "p1", "STUDY_ID": "s", "SESSION_ID": "x"})


def test_labeler_failing_qualification_is_paused_until_resumed(make_run, page):
    run = make_run("toy_envs:Rewarded-v0", labeling__state_share=0, labeling__queue_questions=80)
    run.fill_queue()
    run.label_queue_correctly(run.create_labeler())
    run.moderation.make_gold(200)
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url, "skipper"))
        while page.locator("#completion").is_hidden():
            page.evaluate("skip.click()")
            page.wait_for_timeout(50)
        expect(page.locator("#completion")).to_contain_text("paused")
        assert_accessible(page)
        run.fill_queue()
        run.moderation.resume_labeler(run.create_labeler("skipper").id)
        wait_for_question(page)
