"""Playwright actions and assertions that the page tests share."""

import numpy as np
import sqlalchemy as sa
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from freshrl.contracts import object_keys
from freshrl.contracts.experience import Clip, ClipHeader
from freshrl.labeling.tables import answers
from polling import wait_until


def is_phone(page):
    return page.viewport_size["width"] < 500


def start_labeling(page, link=None):
    """Open `link` if given, close the instructions and select the highest playback speed."""
    if link:
        page.goto(link)
    page.click("#start")
    page.select_option("#speed", "2")


def wait_for_question(page):
    """Wait until the page accepts an answer, and return the displayed step."""
    expect(page.locator("body")).to_have_attribute("data-state", "asking")
    return int(page.locator("#scrubber").input_value())


def activate_control(page, button_id, key):
    """Tap `button_id` on a phone, or press `key` on a desktop."""
    if is_phone(page):
        page.tap(f"#{button_id}")
    else:
        page.keyboard.press(key)


def enqueue_clips(run, clip_count=3):
    """Enqueue three-step clips, each with action questions at steps 1 and 2. Return their ids."""
    clip_ids = run.enqueue_placeholder_clips(clip_count, questions=[(1, "action"), (2, "action")])
    header = ClipHeader(env=run.manifest.env, earlier_actions=[])
    observations = {
        name: np.zeros((3, *shape), np.uint8) for name, shape in run.manifest.env.observation_shapes.items()
    }
    for clip_id in clip_ids:
        rgb_frames = run.rng.integers(256, size=(3, 16, 16, 3), dtype=np.uint8)
        clip = Clip(header, observations, observations, rgb_frames, np.arange(3))
        run.store.put(object_keys.format_clip_key(clip_id), clip.to_bytes())
    return clip_ids


def press_keys_when_asked(page, keys):
    for key in keys:
        wait_for_question(page)
        page.keyboard.press(key)


def count_queued_requests(page):
    return page.evaluate("Object.keys(localStorage).filter((key) => key.startsWith('freshrl ')).length")


def wait_until_delivered(page):
    wait_until(lambda: count_queued_requests(page) == 0)


def read_stored_answers(run):
    with run.database.read() as connection:
        columns = answers.c["clip", "step", "kind", "verdict", "better", "comment"]
        return connection.execute(sa.select(*columns).where(~answers.c.withdrawn).order_by(answers.c.id)).all()


def assert_accessible(page):
    """Assert that axe reports no serious violation and that the page has no horizontal overflow."""
    serious_violations = [
        (violation["id"], violation["nodes"][0]["html"])
        for violation in Axe().run(page).response["violations"]
        if violation["impact"] in ("serious", "critical")
    ]
    assert serious_violations == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
