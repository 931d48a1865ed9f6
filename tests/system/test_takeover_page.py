from itertools import groupby

import pytest
from playwright.sync_api import expect

from browser import activate_control, assert_accessible, is_phone
from live_play import read_demonstrated_actions, read_play_rows, serve_interactive_actor
from polling import wait_until

GAMEPAD_SCRIPT = """
window.gamepad = { axes: [0, 0, 0, 0], buttons: Array.from({ length: 16 }, () => ({ value: 0 })) };
navigator.getGamepads = () => [null, window.gamepad];
"""


def expect_state(page, state):
    expect(page.locator("body")).to_have_attribute("data-state", state)


def press_action(page, key):
    if is_phone(page):
        page.tap(f"[data-key={key}]")
    else:
        page.keyboard.press(key)


def test_a_person_takes_control_gives_it_back_and_sees_each_state(make_run, page):
    run = make_run("skiing", labeling__feedback=["takeover"])
    with run.serve_labeling() as base_url:
        page.goto(f"{run.create_link(base_url, 'guest')}takeover.html")
        expect_state(page, "ready")
        assert_accessible(page)
        activate_control(page, "start", "Enter")
        expect_state(page, "no_actor")
        with serve_interactive_actor(run):
            expect(page.locator("#driver")).to_have_text("The agent is playing")
            expect(page.locator("#score")).not_to_have_text("Score 0")
            press_action(page, "ArrowLeft")
            expect(page.locator("#driver")).to_have_text("You have control")
            assert_accessible(page)
            for selector in "#canvas", "#direction-pad", "#toggle-control", "#speed":
                expect(page.locator(selector)).to_be_in_viewport(ratio=1)
            activate_control(page, "toggle-control", "Enter")
            actions = wait_until(lambda: read_demonstrated_actions(run))
            assert [action for action, _ in groupby(actions)] == [2, 0]  # LEFT, then NOOP
            assert read_play_rows(run)[0].kind == "takeover"
            activate_control(page, "pause", "p")
            expect_state(page, "held")
            activate_control(page, "start", "p")
            expect_state(page, "playing")
        expect(page.locator("#overlay-text")).to_contain_text("Reconnecting")
        expect(page.locator("#saved-summary")).to_contain_text(f"{len(read_demonstrated_actions(run))} steps saved")
        run.moderation.ban_labeler(*run.moderation.find_labeler_ids("guest"))
        expect_state(page, "banned")


@pytest.mark.parametrize("page", ["desktop"], indirect=True)
def test_an_environment_without_an_idle_action_takes_one_step_for_each_key(make_run, page):
    run = make_run(labeling__feedback=["takeover"])
    with run.serve_labeling() as base_url, serve_interactive_actor(run):
        page.goto(f"{run.create_link(base_url)}takeover.html")
        page.select_option("#speed", "0.125")
        page.click("#start")
        expect_state(page, "playing")
        for count, action in enumerate([2, 0], 1):
            page.evaluate(
                "code => ['keydown', 'keyup'].forEach((type) =>"
                " document.body.dispatchEvent(new KeyboardEvent(type, { code, bubbles: true })))",
                f"Digit{action}",
            )
            expect(page.locator("#saved-summary")).to_contain_text(f"{count} step")
        assert read_demonstrated_actions(run) == [2, 0]


def test_continuous_actions_come_from_buttons_and_from_a_gamepad_stick(make_run, page):
    run = make_run("Pendulum-v1", labeling__feedback=["takeover"])
    page.add_init_script(GAMEPAD_SCRIPT)
    with run.serve_labeling() as base_url, serve_interactive_actor(run):
        page.goto(f"{run.create_link(base_url)}takeover.html")
        page.select_option("#speed", "0.25")
        page.click("#start")
        expect_state(page, "playing")
        press_action(page, "ArrowLeft")
        assert_accessible(page)
        page.evaluate("gamepad.axes[0] = 0.6; dispatchEvent(new Event('gamepadconnected'))")
        expect(page.locator("[data-key=ArrowRight]")).to_have_class("held")
        page.wait_for_function("(text) => score.textContent !== text", arg=page.text_content("#score"))
        page.wait_for_function("(text) => score.textContent !== text", arg=page.text_content("#score"))
        page.evaluate("gamepad.buttons[9].value = 1")
        expect(page.locator("#driver")).to_have_text("The agent is playing")
        page.goto("about:blank")
        wait_until(lambda: [1] in read_demonstrated_actions(run))
    assert [torque for [torque], _ in groupby(read_demonstrated_actions(run))] == [-2, 0, 1]
