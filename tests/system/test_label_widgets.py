"""Comparisons, ranges of steps and continuous actions on the labeler's page, in real Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

from browser import (
    activate_control,
    assert_accessible,
    enqueue_clips,
    is_phone,
    start_labeling,
    wait_for_question,
    wait_until_delivered,
)
from freshrl.contracts import object_keys
from freshrl.contracts.experience import Clip, ClipHeader
from freshrl.contracts.messages import ClipTask, Question

desktop_only = pytest.mark.parametrize("page", ["desktop"], indirect=True)


def enqueue_numbered_clip(run, question, actions, **header_fields):
    """Enqueue a clip in which each pixel's value is its step. Return its id."""
    env, step_count = run.manifest.env, len(actions)
    header = ClipHeader(env=env, earlier_actions=[], **header_fields)
    observations = {name: np.zeros((step_count, *shape), np.float32) for name, shape in env.observation_shapes.items()}
    rgb_frames = np.uint8([np.full((16, 16, 3), step) for step in header.get_rendered_steps(step_count)])
    task = ClipTask(id=run.rng.bytes(16).hex(), actions=[0] * step_count, questions=[question], has_sidecar=False)
    clip = Clip(header, observations, observations, rgb_frames, actions)
    run.store.put(object_keys.format_clip_key(task.id), clip.to_bytes())
    run.task_queue.enqueue_clips([task])
    return task.id


def enqueue_pair(run):
    """The first segment has the steps 0 to 2, and the second 5 to 9."""
    question, header_fields = Question(step=0, kind="comparison"), {"segments": [(0, 3), (5, 10)]}
    return enqueue_numbered_clip(
        run, question, np.zeros(10, int), rendered_steps=[0, 1, 2, *range(5, 10)], **header_fields
    )


def read_pixels(page, *canvas_ids):
    script = "(ids) => ids.map((id) => document.getElementById(id).getContext('2d').getImageData(0, 0, 1, 1).data[0])"
    return page.evaluate(script, list(canvas_ids))


def read_labels(run, page, *fields):
    wait_until_delivered(page)
    return [tuple(getattr(label, field) for field in fields) for label in run.get_published_labels() if label.weight]


def activate_when_asked(page, *controls):
    for button_id, key in controls:
        wait_for_question(page)
        activate_control(page, button_id, key)


def test_clips_play_together_and_every_verdict_is_stored(make_run, page):
    run = make_run(labeling__feedback=["comparison"])
    for _ in range(5):
        enqueue_pair(run)
    with run.serve_labeling() as base_url:
        page.goto(run.create_link(base_url))
        expect(page.locator("dialog")).to_be_visible()
        assert "side by side" in (text := page.locator("dialog").inner_text()) and "✓ good" not in text
        start_labeling(page)
        wait_for_question(page)
        for offset, expected_steps in (0, [0, 5]), (2, [2, 7]), (4, [2, 9]):
            page.locator("#scrubber").evaluate(
                "(input, value) => {input.value = value; input.dispatchEvent(new Event('input'))}", offset
            )
            assert read_pixels(page, "first-canvas", "second-canvas") == expected_steps
        expect(page.locator("#first-caption")).to_have_text("(ended)")
        expect(page.locator("#pause-text")).to_have_text("Play")
        for selector in "#first-canvas", "#second-canvas", "#question", "#first", "#pair-not-sure", "#undo":
            expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
        expect(page.locator("#takeover-link")).to_be_hidden()
        assert_accessible(page)
        page.keyboard.press("g")  # a key of the hidden widget
        controls = (
            ("second", "2"),
            ("undo", "u"),
            ("first", "1"),
            ("second", "2"),
            ("equal", "e"),
            ("pair-not-sure", "n"),
        )
        activate_when_asked(page, *controls)
        expect(page.locator("#unsure-count")).to_have_text("1")
        expect(page.locator("#label-count")).to_have_text("3")
        assert read_labels(run, page, "verdict")[:3] == [("first",), ("second",), ("equal",)]
        expect(page.locator("#notice")).to_be_empty()


@desktop_only
def test_offline_comparison_is_delivered_and_undo_returns_to_it_from_another_widget(make_run, page):
    run = make_run(labeling__feedback=["binary", "comparison", "takeover"])
    pair_id = enqueue_pair(run)
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        wait_for_question(page)
        expect(page.locator("#takeover-link")).to_be_visible()
        with page.expect_response(lambda response: "/pictures" in response.url and pair_id not in response.url):
            enqueue_clips(run, 1)
        page.route("**/api/**/comparison", lambda route: route.abort())
        activate_when_asked(page, ("first", "1"))
        expect(page.locator("#offline-banner")).to_be_visible()
        expect(page.locator("#question")).to_contain_text("a good choice here")
        page.keyboard.press("u")
        expect(page.locator("#question")).to_have_text("Which clip is better?")
        activate_when_asked(page, ("second", "2"), ("not-sure", "g"))
        page.unroute("**/api/**/comparison")
        assert read_labels(run, page, "kind", "verdict") == [("comparison", "second"), ("action", "good")]


def test_a_range_of_steps_is_one_label_and_can_be_undone(make_run, page):
    run = make_run()
    enqueue_numbered_clip(run, Question(step=2, kind="action"), np.zeros(10, int))
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        activate_when_asked(page, ("range", "m"), ("back", "ArrowLeft"), ("back", "ArrowLeft"), ("other-good", "j"))
        assert read_labels(run, page, "kind", "step", "last_step") == [("state", 0, 2)]
        assert wait_for_question(page) == 2
        activate_when_asked(page, ("undo", "u"), ("replay", "r"), ("range", "m"))
        page.locator("#scrubber").fill("7")
        expect(page.locator("#question")).to_have_text("Are actions 3 to 8 good?")
        expect(page.locator("#better-1")).to_be_disabled()
        assert_accessible(page)
        activate_control(page, "pause", "p")
        assert read_pixels(page, "lookahead") == [7]
        activate_when_asked(page, ("pause", "p"), ("bad", "b"))
        assert read_labels(run, page, "kind", "verdict", "step", "last_step") == [("action", "bad", 2, 7)]


def test_a_continuous_action_is_shown_judged_and_corrected(make_run, page):
    run = make_run("toy_envs:ContinuousBandit-v0")
    for _ in range(2):
        enqueue_numbered_clip(run, Question(step=1, kind="action"), np.float32([[-5], [12.5], [20]]))
    with run.serve_labeling() as base_url:
        page.goto(run.create_link(base_url))
        expect(page.locator("dialog")).to_be_visible()
        assert "button" not in page.locator("#instructions-dialog").inner_text()
        start_labeling(page)
        wait_for_question(page)
        expect(page.locator("#action-badge")).to_have_text("value 0 +12.5")
        expect(page.locator("#correct")).to_be_disabled()
        assert_accessible(page)
        slider = page.get_by_role("slider", name="value 0")
        if is_phone(page):
            slider.tap(position={"x": 1, "y": 10})
        else:
            slider.press("Home")
        slider.press("ArrowRight")  # moves the slider, not the clip
        activate_when_asked(page, ("correct", "c"), ("good", "g"))
        expected = [(1, "action", "bad", [-9]), (1, "action", "good", None)]
        assert read_labels(run, page, "step", "kind", "verdict", "better_vector") == expected
