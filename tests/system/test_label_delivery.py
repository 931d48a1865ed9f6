"""The labeler's page keeps an answer until its own run has accepted or rejected it."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from browser import (
    assert_accessible,
    count_queued_requests,
    enqueue_clips,
    press_keys_when_asked,
    read_stored_answers,
    start_labeling,
    wait_for_question,
    wait_until_delivered,
)
from freshrl.contracts.labeler_api import format_link
from freshrl.runs.location import RunLocation
from in_process_run import InProcessRun

pytestmark = pytest.mark.parametrize("page", ["desktop"], indirect=True)
ANSWER_URLS = "**/steps/*/*"


@pytest.fixture
def run(make_run):
    run = make_run()
    enqueue_clips(run)
    return run


def get_verdicts(run):
    return [answer.verdict for answer in read_stored_answers(run)]


def test_answers_survive_another_run_on_the_same_port(run, page, tmp_path, rng):
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        wait_for_question(page)
    press_keys_when_asked(page, "gb")
    port = urlsplit(base_url).port
    other_run = InProcessRun(RunLocation.from_directory(tmp_path / "other"), "toy_envs:ContextualBandit-v0", {}, rng)
    with other_run.serve_labeling(port):
        page.wait_for_event("response", lambda response: response.status == 401 and "/steps/" in response.url)
    other_run.close()
    with run.serve_labeling(port):
        wait_until_delivered(page)
        assert get_verdicts(run) == ["good", "bad"]
        press_keys_when_asked(page, "ggg")  # the page fetches clips again
        expect(page.locator("#label-count")).to_have_text("5")
        expect(page.locator("#offline-banner")).to_be_hidden()


@pytest.mark.parametrize(
    ("status", "body"),
    [(404, "Not Found"), (403, '{"detail": "denied"}'), (413, "{"), (200, "<p>Sign in"), (200, "{}"), (204, "")],
)
def test_answer_survives_proxy_response(run, page, status, body):
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        page.route(ANSWER_URLS, lambda route: route.fulfill(status=status, body=body))
        with page.expect_response(ANSWER_URLS):
            press_keys_when_asked(page, "g")
        wait_for_question(page)
        assert count_queued_requests(page) == 1
        expect(page.locator("#offline-banner")).to_contain_text(f"HTTP {status}")
        page.unroute(ANSWER_URLS)
        wait_until_delivered(page)
    assert get_verdicts(run) == ["good"]


def test_answer_survives_proxy_path_rewrite(run, page):
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        page.route(ANSWER_URLS, lambda route: route.continue_(url=f"{base_url}/unknown"), times=1)
        press_keys_when_asked(page, "g")
        wait_until_delivered(page)
    assert get_verdicts(run) == ["good"]


def test_login_page_instead_of_sprite_sheet_does_not_skip_clip(run, page):
    with run.serve_labeling() as base_url:
        page.route("**/pictures?*", lambda route: route.fulfill(body="<p>Sign in"), times=1)
        start_labeling(page, run.create_link(base_url))
        wait_for_question(page)
        expect(page.locator("#notice")).to_be_empty()


def test_new_link_delivers_answers_queued_under_unauthorized_link(run, page):
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        wait_for_question(page)

        def replace_token(route):
            route.continue_(headers=route.request.headers | {"authorization": "Bearer revoked"})

        page.route("**/api/**", replace_token)
        press_keys_when_asked(page, "gb")
        assert count_queued_requests(page) == 3  # two answers, and the clip's finish
        expect(page.locator("#offline-banner")).to_contain_text("new link")
        new_page = page.context.new_page()
        new_page.goto(run.create_link(base_url))
        expect(new_page.locator("#label-count")).to_have_text("2")
    assert get_verdicts(run) == ["good", "bad"]


def test_request_without_response_times_out_and_is_retried(run, page):
    page.clock.install()
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url))
        stalled_routes = []
        page.route(ANSWER_URLS, lambda route: route.continue_() if stalled_routes else stalled_routes.append(route))
        press_keys_when_asked(page, "g")
        wait_for_question(page)
        page.clock.fast_forward(11_000)
        expect(page.locator("#label-count")).to_have_text("1")


def test_offline_page_asks_no_question_beyond_quota(run, page):
    with run.serve_labeling() as base_url:
        start_labeling(page, format_link(base_url, run.labeler_repository.invite_labeler("paid", "person", quota=1)))
        page.route(ANSWER_URLS, lambda route: route.abort())
        press_keys_when_asked(page, "g")
        expect(page.locator("#question")).to_have_text("Sending your last answers…")
        expect(page.locator("#good")).to_be_disabled()
        page.unroute(ANSWER_URLS)
        expect(page.locator("#completion-text")).to_have_text("Your answers are saved.")
    assert (get_verdicts(run), count_queued_requests(page)) == (["good"], 0)


def test_answer_over_budget_is_reported_then_delivered_after_budget_increase(run, page):
    run.moderation.set_budget(1)
    with run.serve_labeling() as base_url:
        start_labeling(page, run.create_link(base_url, "paid"))
        page.route(ANSWER_URLS, lambda route: route.abort())
        press_keys_when_asked(page, "gb")
        page.unroute(ANSWER_URLS)
        for _ in range(2):
            expect(page.locator("#completion-text")).to_contain_text("1 of your answers or corrections was not saved")
            assert_accessible(page)
            page.reload()
        expect(page.locator("#completion")).to_be_visible()
        run.moderation.set_budget(9)
        expect(page.locator("#label-count")).to_have_text("2")
        wait_for_question(page)
    assert get_verdicts(run) == ["good", "bad"]
