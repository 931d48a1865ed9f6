"""A simulated Prolific study, from the owner's link to bulk approval, in real Chromium."""

import csv
from collections import Counter
from secrets import token_hex
from typing import NamedTuple

import httpx
import pytest
from playwright.sync_api import expect

from browser import assert_accessible, enqueue_clips, start_labeling, wait_for_question
from crowd_participants import advance_time, answer_questions
from freshrl.contracts.labeler_api import format_link
from prolific_stand_in import ProlificStudy

PLACES, QUOTA = 20, 12
ACTIONS_BY_CODE = {"DONE": "MANUALLY_REVIEW", "FAILED": "MANUALLY_REVIEW", "DECLINED": "REQUEST_RETURN"}


class LedgerEntry(NamedTuple):
    state: str
    payment: str
    code: str
    answer_count: int


class StudySimulation:
    """Each kind of exit is reached in Chromium. Participants who repeat one use no browser, which is faster."""

    def __init__(self, run, study, page, owner_page, client):
        self.run, self.study, self.page, self.owner_page, self.client = run, study, page, owner_page, client
        self.ledger = {}
        self.participant_id = None

    def arrive(self):
        self.participant_id = token_hex(12)
        self.page.goto(f"{self.study.base_url}/start?participant={self.participant_id}")

    def consent(self):
        self.arrive()
        self.page.click("#agree")
        self.page.wait_for_url("**/label/**")

    def answer_until_exit(self, *, is_correct):
        """Return the number of answers. A participant who fails may still get the clip that the page has prefetched."""
        start_labeling(self.page)
        answer_count = 0
        while True:
            self.page.wait_for_selector("[data-state=asking], [data-state=closed]")
            if self.page.get_attribute("body", "data-state") == "closed":
                return answer_count
            self.page.keyboard.press("g" if (wait_for_question(self.page) == 1) == is_correct else "b")
            answer_count += 1

    def answer_without_browser(self, answer_count, **options):
        """Consent over HTTP, and answer through the repositories. Return the participant's token."""
        self.participant_id = token_hex(12)
        url = self.client.get(f"{self.study.base_url}/start?participant={self.participant_id}").next_request.url
        body = {"parameters": dict(url.params)}
        token = self.call_api("POST", "join", url.path.split("/")[-2], body)["token"]
        answer_questions(self.run, self.run.labeler_repository.authenticate_token(token), answer_count, **options)
        return token

    def call_api(self, method, path, token, body=None):
        headers = {"Authorization": f"Bearer {token}"}
        return self.client.request(method, f"/api/{path}", headers=headers, json=body).raise_for_status().json()

    def expect_exit(self, *texts):
        for text in texts:
            expect(self.page.locator("#completion")).to_contain_text(text)

    def submit_code(self, *, is_redirected=False):
        if not is_redirected:
            self.page.click("#return")
        self.page.wait_for_url("**/submissions/complete?*")

    def return_submission(self):
        self.study.return_submission(self.participant_id)

    def moderate(self, command):
        self.owner_page.get_by_role("button", name=f"{command} {self.participant_id}").click()

    def record(self, *entry):
        self.ledger[self.participant_id] = LedgerEntry(*entry)

    def complete(self):
        self.client.get(self.call_api("GET", "session", self.answer_without_browser(QUOTA))["exit"]["url"])
        self.record("completed", "approve", "DONE", QUOTA)


@pytest.mark.parametrize("page", ["desktop"], indirect=True)
def test_study_fills_and_payment_list_equals_ledger(make_run, page, monkeypatch):
    run = make_run(crowd__overlap=1)
    enqueue_clips(run, 10)
    answer_questions(run, run.create_labeler(), 21)
    run.moderation.make_gold(20)
    run.moderation.set_budget(400)
    enqueue_clips(run, 100)
    owner_token = run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True)
    with (
        run.serve_labeling() as base_url,
        ProlificStudy(PLACES, ACTIONS_BY_CODE, 3600).serve_http() as study,
        httpx.Client(base_url=base_url, timeout=30) as client,
    ):
        owner_page = page.context.new_page()
        owner_page.on("dialog", lambda dialog: dialog.accept())
        owner_page.goto(owner_url := format_link(base_url, owner_token, "owner"))
        fields = {"consent": "Agreed?", "quota": QUOTA, "places": PLACES, "idle_minutes": 30}
        codes = {"completion_code": "DONE", "failure_code": "FAILED", "decline_code": "DECLINED"}
        for name, value in (
            fields | codes | {"completion_url": f"{study.base_url}/submissions/complete?cc=DONE"}
        ).items():
            owner_page.fill(f"#signup-link [name={name}]", str(value))
        owner_page.click("#signup-submit")
        study.external_study_url = owner_page.locator("#signup-links code").inner_text()
        simulation = StudySimulation(run, study, page, owner_page, client)

        token = simulation.answer_without_browser(3)
        simulation.moderate("Ban")
        expect(owner_page.locator("#labelers")).to_contain_text("banned")
        page.goto(format_link(base_url, token))
        simulation.expect_exit("removed", "will not be used", "return your submission", "payment for your time")
        simulation.return_submission()
        simulation.record("banned", "partial", "", 3)

        token = simulation.answer_without_browser(QUOTA - 1, comment="I withdraw")
        simulation.moderate("Erase")
        expect(owner_page.locator("#labelers")).to_contain_text("erased")
        page.goto(format_link(base_url, token))
        simulation.expect_exit("has been erased", "please return it")
        simulation.return_submission()
        erased_id = simulation.participant_id
        simulation.ledger[""] = LedgerEntry("erased", "none", "", QUOTA - 1)
        owner_page.goto("about:blank")

        simulation.arrive()
        page.click("#decline")
        simulation.expect_exit("did not consent", "DECLINED")
        assert_accessible(page)
        simulation.submit_code()

        simulation.consent()
        answer_count = simulation.answer_until_exit(is_correct=False)
        simulation.expect_exit("has ended", "will not be used", "FAILED")
        simulation.submit_code()
        simulation.record("failed", "approve", "FAILED", answer_count)

        simulation.consent()
        assert simulation.answer_until_exit(is_correct=True) == QUOTA
        simulation.submit_code(is_redirected=True)
        simulation.record("completed", "approve", "DONE", QUOTA)

        for answer_count, returns_submission in (0, True), (5, True), (9, False):
            simulation.answer_without_browser(answer_count)
            if returns_submission:
                simulation.return_submission()
            simulation.record("abandoned", "none", "", answer_count)
        for _ in range(16):
            simulation.complete()

        simulation.arrive()  # Prolific has refilled a returned place, whose holder is not yet idle for 30 minutes
        simulation.expect_exit("is full", "return your submission")
        expect(page.locator("#agree")).to_be_hidden()
        simulation.return_submission()
        page.goto("about:blank")
        advance_time(monkeypatch, minutes=61)
        while study.count_free_places():
            simulation.complete()

        owner_page.goto(owner_url)
        expect(owner_page.locator("#approval-count")).to_have_text(str(PLACES))
        study.approve_in_bulk(owner_page.input_value("#approval-list"))
        spent_count = sum(entry.answer_count for entry in simulation.ledger.values())
        expect(owner_page.locator("#spent-count")).to_have_text(str(spent_count))
        assert erased_id not in owner_page.content()
        with owner_page.expect_download() as download:
            owner_page.click("#download-payments")
        rows = list(csv.DictReader(download.value.path().read_text().splitlines()))

    assert Counter(row.status for row in study.submissions.values()) == {"APPROVED": 20, "RETURNED": 6, "TIMED-OUT": 1}
    assert len(rows) == len(simulation.ledger)
    assert simulation.ledger == {
        row["participant_id"]: (row["state"], row["payment"], row["code"], int(row["answers"])) for row in rows
    }
    assert {(row["participant_id"], row["SESSION_ID"], row["code"]) for row in rows if row["payment"] == "approve"} == {
        (participant_id, submission.session_id, submission.code)
        for participant_id, submission in study.submissions.items()
        if submission.status == "APPROVED"
    }
