"""Double taps, Undo and Skip on the labeler's page."""

import pytest
from playwright.sync_api import expect

from browser import (
    activate_control,
    enqueue_clips,
    is_phone,
    press_keys_when_asked,
    read_stored_answers,
    start_labeling,
    wait_for_question,
    wait_until_delivered,
)

desktop_only = pytest.mark.parametrize("page", ["desktop"], indirect=True)


@pytest.fixture
def run_and_clip_ids(make_run, page):
    """The run and its clip ids, with the page displaying the first question."""
    run = make_run()
    clip_ids = enqueue_clips(run)
    page.clock.install()
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        wait_for_question(page)
        yield run, clip_ids


def get_answers(page, run_and_clip_ids):
    """Return rows of clip index, step, kind, verdict, better action and comment."""
    run, clip_ids = run_and_clip_ids
    wait_until_delivered(page)
    return [(clip_ids.index(clip_id), *values) for clip_id, *values in read_stored_answers(run)]


def double_tap(page, button_id, key):
    """Send two inputs 180 ms apart on the page's clock: touches on a phone, else `key`, else clicks."""
    box = page.locator(f"#{button_id}").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 5"))
    for _ in range(2):
        if is_phone(page):
            page.touchscreen.tap(x, y)
        elif key:
            page.keyboard.press(key)
        else:
            page.mouse.click(x, y)
        page.clock.run_for(180)
    page.clock.resume()


def type_comment(page, text):
    page.fill("#comment", text)
    page.keyboard.press("Enter")


@pytest.mark.parametrize(
    ("page", "key", "speed"),
    [("desktop", "g", "2"), ("desktop", None, "0.5"), ("phone", None, "1")],
    indirect=["page"],
)
def test_double_tap_answers_one_question(run_and_clip_ids, page, key, speed):
    page.select_option("#speed", speed)
    double_tap(page, "good", key)
    assert get_answers(page, run_and_clip_ids) == [(0, 1, "action", "good", None, None)]


@desktop_only
def test_double_tap_skips_one_clip(run_and_clip_ids, page):
    double_tap(page, "skip", "s")
    press_keys_when_asked(page, "g")
    assert get_answers(page, run_and_clip_ids) == [(1, 1, "action", "good", None, None)]


@desktop_only
@pytest.mark.parametrize("should_reload", [False, True])
def test_undo_of_changed_answer_restores_original(run_and_clip_ids, page, should_reload):
    type_comment(page, "original")
    press_keys_when_asked(page, "1")
    if should_reload:
        page.reload()
        expect(page.locator("#label-count")).to_have_text("1")
        page.keyboard.press("Escape")  # the instructions open if the reload came before the answer was delivered
    press_keys_when_asked(page, ["ArrowLeft", "g", "u"])
    assert get_answers(page, run_and_clip_ids) == [(0, 1, "action", "bad", 0, "original")]


@desktop_only
@pytest.mark.parametrize("keys", [["j", "u"], ["ArrowLeft", "g", "u", "ArrowRight"]])
def test_undo_of_unrequested_answer_keeps_pending_questions(run_and_clip_ids, page, keys):
    press_keys_when_asked(page, keys)
    assert wait_for_question(page) == 1
    expect(page.locator("#question")).to_contain_text("a good action here")
    expect(page.locator("#clip-position")).to_contain_text("questions left in this clip: 2")


@desktop_only
def test_undo_of_out_of_order_answer_keeps_question_order(run_and_clip_ids, page):
    press_keys_when_asked(page, ["ArrowRight", "g", "u", "r"])
    assert wait_for_question(page) == 1


def test_undo_after_skip_returns_to_skipped_question(run_and_clip_ids, page):
    for button_id, key in ("good", "g"), ("skip", "s"), ("undo", "u"), ("bad", "b"), ("not-sure", "n"):
        wait_for_question(page)
        activate_control(page, button_id, key)
    expected = [(0, 1, "action", "good"), (0, 2, "action", "bad"), (1, 1, "action", "unsure")]
    assert [answer[:4] for answer in get_answers(page, run_and_clip_ids)] == expected


@desktop_only
def test_skip_clears_comment(run_and_clip_ids, page):
    type_comment(page, "about the first clip")
    press_keys_when_asked(page, "sg")
    assert get_answers(page, run_and_clip_ids) == [(1, 1, "action", "good", None, None)]


@desktop_only
def test_undo_restores_comment_of_undone_answer(run_and_clip_ids, page):
    type_comment(page, "about step 1")
    press_keys_when_asked(page, "g")
    type_comment(page, "about step 2")
    press_keys_when_asked(page, "ub")
    assert get_answers(page, run_and_clip_ids) == [(0, 1, "action", "bad", None, "about step 1")]
