"""The crowd controls of the owner's page, in real Chromium."""

import pytest
from playwright.sync_api import expect

from browser import assert_accessible
from crowd_participants import QUESTIONS, answer_questions, build_parameters, create_signup_link, join_study
from freshrl.contracts.labeler_api import format_link

desktop_only = pytest.mark.parametrize("page", ["desktop"], indirect=True)


@pytest.fixture
def run(make_run, page):
    """A run with gold, whose owner's page is open."""
    run = make_run()
    run.create_gold()
    token = run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True)
    with run.serve_labeling() as base_url:
        page.goto(format_link(base_url, token, "owner"))
        yield run
        page.goto("about:blank")


def get_status(run):
    return run.moderation.get_report().labelers[-1].standing


@desktop_only
def test_double_click_runs_one_command_and_ban_asks_for_confirmation(run, page):
    run.create_labeler("ann")
    page.get_by_role("button", name="Pause ann").hover()
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_role("button", name="Resume ann")).not_to_have_attribute("aria-busy", "true")
    page.mouse.down(click_count=2)  # the second click of a slow double click
    page.mouse.up(click_count=2)
    page.get_by_role("button", name="Ban ann").click()  # Playwright dismisses the dialog
    page.fill("#signup-link [name=consent]", "Yes?")
    page.dblclick("#signup-submit")
    expect(page.locator("#signup-links li")).to_have_count(1)
    assert (get_status(run), len(run.context.signup_links.list_links())) == ("paused", 1)


@desktop_only
def test_budget_and_crowd_link_survive_reload_and_can_be_edited(run, page):
    link = create_signup_link(run, quota=10, places=5, failure_code="FAILED")
    run.moderation.set_budget(40)
    page.reload()
    expect(page.locator("#signup-links")).to_contain_text("10 answers too small")
    with page.expect_response("**/owner/budget"):
        page.get_by_role("button", name="Set the budget").click()
    assert run.moderation.get_report().budget == 40
    assert run.context.signup_links.find_link(page.inner_text("#signup-links code").split("/")[-2]) == link

    page.get_by_role("button", name="Edit crowd link").click()
    page.fill("[name=places]", "4")
    page.fill("[name=completion_url]", "ftp://example.org")
    page.click("#signup-submit")
    expect(page.locator("#signup-link output")).to_contain_text("Completion URL: expected an ASCII URL")
    page.fill("[name=completion_url]", "")
    page.click("form:not([aria-busy]) #signup-submit")  # a busy form ignores a click
    page.get_by_role("button", name="Close crowd link").click()
    expect(page.locator("#signup-links")).to_contain_text("Closed: 0 of 4 places")
    assert run.context.signup_links.reload_link(link).config == link.config.model_copy(update={"places": 4})

    page.once("dialog", lambda dialog: dialog.accept())
    page.click("#remove-budget")
    expect(page.locator("#budget-count")).to_have_text("none")


@desktop_only
def test_frozen_service_is_shown_as_down(run, page):
    page.clock.install()
    page.reload()
    expect(page.locator("#health")).to_contain_text("✓ labeling")
    with page.expect_request("**/owner/overview"):
        page.route("**/owner/overview", lambda route: None)  # never responds
    page.clock.fast_forward(11_000)
    expect(page.locator("#health")).to_have_text("✗ labeling does not respond")
    expect(page.locator("#stale-message")).to_be_visible()
    page.unroute_all(behavior="ignoreErrors")
    page.clock.fast_forward(11_000)
    expect(page.locator("#health")).to_contain_text("✓ labeling")


def test_tables_sort_and_search_participants(run, page):
    link = create_signup_link(run, quota=12)
    run.enqueue_placeholder_clips(4, QUESTIONS)
    participant_ids = [f"{index:024x}" for index in (0xB0, 0xA0, 0xC0)]
    for participant_id, answer_count in zip(participant_ids, (12, 2, 9), strict=True):
        answer_questions(run, join_study(run, link, build_parameters(participant_id)), answer_count)
    page.reload()
    for table_id, panel_id in ("labelers", "labeler-panel"), ("submissions", "payment-panel"):
        panel, names = page.locator(f"#{panel_id}"), page.locator(f"#{table_id} tr:visible td:first-child")
        panel.get_by_role("searchbox").fill("0000")
        for expected_order in (1, 2, 0), (0, 2, 1):
            panel.get_by_role("button", name="Answers").click()
            expect(names).to_have_text([participant_ids[index] for index in expected_order])
        panel.get_by_role("searchbox").fill(participant_ids[2].upper())
        expect(names).to_have_text([participant_ids[2]])
    expect(page.locator("#approval-list")).to_have_value(participant_ids[0])
    assert_accessible(page)
