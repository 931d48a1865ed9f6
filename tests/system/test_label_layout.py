"""What the labeler's page shows for different environments and screens."""

import pytest
from playwright.sync_api import expect

from browser import assert_accessible, enqueue_clips, read_stored_answers, start_labeling, wait_for_question
from polling import wait_until

pytestmark = pytest.mark.parametrize("page", ["desktop"], indirect=True)


def read_pixel(page, canvas_id):
    return page.evaluate(f"{canvas_id}.getContext('2d').getImageData(0, 0, 1, 1).data[0]")


def test_a_fast_env_shows_its_text_and_only_rendered_steps_and_has_numbered_keys(make_run, page):
    run = make_run("clip_envs:Fast-v0", labeling__state_share=0)
    run.fill_queue()
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        wait_for_question(page)
        step = read_pixel(page, "canvas") + 4
        page.keyboard.press("ArrowRight")
        assert read_pixel(page, "canvas") == step
        expect(page.locator("#observation-text")).to_have_text(f"<b>reach</b> {step}")
        better_action = int(page.locator("#question").inner_text() == "Is action 0 a good choice here?")
        page.keyboard.press(str(better_action))
        [answer] = wait_until(lambda: read_stored_answers(run))
        expect(page.locator("header")).to_contain_text("1 label ·")
    clip = run.read_clip(answer.clip)
    assert (clip.header.texts[answer.step], answer.better) == (f"<b>reach</b> {step}", better_action)


def test_the_last_frame_is_shown_but_cannot_be_labeled(make_run, page):
    run = make_run("clip_envs:Short-v0", labeling__queue_questions=200)
    run.fill_queue()
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        wait_for_question(page)
        page.keyboard.press("p")
        page.locator("#scrubber").press("End")
        assert (read_pixel(page, "canvas"), read_pixel(page, "lookahead")) == (4, 5)
        page.clock.install()
        page.clock.pause_at(page.evaluate("Date.now() / 1000 + 5"))
        expect(page.locator("#pause-text")).to_have_text("Play")
        page.keyboard.press("r")
        expect(page.locator("#pause-text")).to_have_text("Pause")


def test_many_actions_can_be_filtered_and_enter_keeps_the_focus(make_run, page):
    run = make_run("clip_envs:ManyActions-v0")
    enqueue_clips(run)
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        wait_for_question(page)
        assert_accessible(page)
        expect(page.locator("#comment")).to_be_in_viewport()
        page.fill("#action-filter", "137")
        page.keyboard.press("Enter")
        expect(page.locator("#question")).to_be_focused()
        page.locator("#better-actions button:visible").press("Enter")
        assert wait_until(lambda: read_stored_answers(run))[0].better == 137
        wait_for_question(page)
        expect(page.locator("#better-137")).to_be_focused()


def test_small_screens_show_the_controls_and_left_precedes_right(make_run, page):
    run = make_run("skiing")
    run.fill_queue()
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        wait_for_question(page)
        expect(page.locator("#better-actions button")).to_have_text(["1 WAIT", "2 ← LEFT", "3 → RIGHT"])
        for width, height in (844, 340), (667, 330), (320, 568):
            page.set_viewport_size({"width": width, "height": height})
            for selector in "#canvas", "#question", "#good", "#not-sure":
                expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
            assert page.locator("#scrubber").bounding_box()["width"] > 200


def test_a_truncated_link_shows_an_explanation(make_run, page):
    run = make_run()
    with run.serve_labeling() as base_url:
        for link, expected_status in (run.create_link(base_url)[:-9], 401), (f"{base_url}/lab", 404):
            assert page.goto(link).status == expected_status
            expect(page.locator("h1")).to_have_text("This link does not work")
