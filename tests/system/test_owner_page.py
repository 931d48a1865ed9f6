"""The owner's page in real Chromium."""

import zipfile
from contextlib import closing
from itertools import count

import httpx
import numpy as np
from playwright.sync_api import expect

from browser import assert_accessible
from freshrl.actor.service import ActorService
from freshrl.contracts.labeler_api import format_link
from freshrl.contracts.owner_api import SignupConfig
from freshrl.evaluation.evaluator import Evaluator
from freshrl.evaluation.model_selection import ModelSelector
from freshrl.storage.leader_lease import LeaderLease

HTML_NAME = "<img src=x onerror=alert(1)>"
READ_PREVIEW_SCRIPT = """
(stepCount) => Array.from({ length: stepCount }, (_, step) => {
  scrubber.value = step;
  scrubber.dispatchEvent(new Event("input"));
  const target = [0, 1, 2].findIndex((index) => canvas.getContext("2d").getImageData(10 * index, 0, 1, 1).data[index]);
  return [target, [...predictions.querySelectorAll("meter")].slice(0, 3).map((meter) => meter.value)];
})
"""


def open_as_owner(page, run, base_url):
    page.goto(
        format_link(base_url, run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True), "owner")
    )


def test_page_shows_scores_preview_predictions_and_service_health(make_run, page):
    run = make_run("toy_envs:Rewarded-v0", fnn__retrain_answers=1)
    for version in 1, 2:
        run.fill_queue()
        run.label_queue_correctly(run.create_labeler())
        run.step_services(run.labeling, run.trainer, until=lambda: len(run.store.list_keys("fnn")) == version)  # noqa: B023
    run.fill_queue()
    run.learner.step()
    with closing(ModelSelector(run.manifest, run.store, run.database)) as selector:
        actor = ActorService(
            run.create_service_context(), run.rng, evaluator=Evaluator(selector, run.rng, clock=count().__next__)
        )
        run.step_services(actor, run.learner, until=lambda: run.store.list_keys("showcase"))
    LeaderLease(run.database, run.manifest.run, "learner", ttl_seconds=600).try_acquire()
    with run.serve_labeling() as base_url:
        open_as_owner(page, run, base_url)
        expect(page.locator("#validation-score")).to_have_text(f"{run.context.run_monitor.get_scores()[-1].score:.3g}")
        expect(page.locator("#label-count")).to_have_text(str(run.labeler_repository.get_answer_counts().labels))
        expect(page.locator("#queue-depth")).to_have_text(
            str(run.task_queue.get_queue_depth(for_teacher=False).question_count)
        )
        expect(page.locator("#held-out-accuracy")).to_contain_text("%")
        expect(page.locator("#health")).to_contain_text("✓ learner✗ fnn-trainer is down")
        run.step_services(run.actor, until=lambda: "✓ actor" in page.locator("#health").inner_text())
        for chart_selector in "#score-by-steps", "#score-by-labels":
            expect(page.locator(f"{chart_selector} circle")).to_have_count(1)

        preview = run.context.run_monitor.get_preview(run.context.run_monitor.get_preview_version()).header
        page.locator("#scrubber").fill("17")
        correct_actions, probabilities = zip(*page.evaluate(READ_PREVIEW_SCRIPT, len(preview.beliefs)), strict=True)
        assert list(probabilities) == [belief.actions for belief in preview.beliefs]
        # It would be a third for an untrained FNN, or for predictions that belong to other frames.
        assert np.mean(np.argmax(probabilities, axis=1) == correct_actions) > 0.6
        expect(page.locator("#prediction-summary")).to_contain_text("Confidence")
        assert_accessible(page)


def test_owner_can_invite_create_gold_set_budget_moderate_and_export(make_run, page):
    run = make_run("toy_envs:Rewarded-v0", labeling__state_share=0, labeling__queue_questions=80)
    run.fill_queue()
    with run.serve_labeling() as base_url:
        open_as_owner(page, run, base_url)

        def submit_form(form_id, expected_text, **fields):
            for name, value in fields.items():
                page.fill(f"#{form_id} [name={name}]", value)
            page.click(f"#{form_id}:not([aria-busy]) button:visible")  # a busy form ignores a click
            expect(page.locator(f"#{form_id}")).to_contain_text(expected_text)
            return page.locator(f"#{form_id} output").inner_text()

        submit_form("signup-link", "no gold questions", consent="Agreed?")
        submit_form("gold", "at least 20 of the owner's labels")
        run.label_queue_correctly(run.create_labeler())
        submit_form("gold", "Gold questions: 20", count="20")
        submit_form("budget", "Budget: 1,500", count="1500")
        assert httpx.get(submit_form("invite", "/label/", name=HTML_NAME, quota="50")).status_code == 200
        signup_link = submit_form("signup-link", "/join/", consent="Agreed?", parameters="workerId, hitId")
        assert run.context.signup_links.find_link(signup_link.split("/")[-2]).parameters == ["workerId", "hitId"]

        labeler = run.create_labeler(HTML_NAME)
        task = run.task_queue.lease_task(labeler)
        run.submit_answer(labeler, task.clip, task.questions[0].step, "action", "good", comment="<u>so</u>")
        run.task_queue.finish_task(labeler, task.clip)
        row = page.locator("#labelers tr", has_text=HTML_NAME)
        for text in "1 of 50", "% of ", "<u>so</u>":
            expect(row).to_contain_text(text)
        assert_accessible(page)
        page.on("dialog", lambda dialog: dialog.accept())
        for command, expected_status in ("Pause", "paused"), ("Ban", "banned"), ("Resume", "qualifying"):
            row.get_by_role("button", name=command).click()
            expect(row).to_contain_text(expected_status)
            assert run.moderation.get_report().labelers[-1].standing == expected_status

        with page.expect_download() as download:
            page.click("text=With clips")
        with zipfile.ZipFile(download.value.path()) as archive:
            assert archive.read("labels.csv").count(b"\n") == run.labeler_repository.get_answer_counts().labels + 1


def test_revoke_button_revokes_link_after_confirmation(make_run, page):
    run = make_run()
    run.insert_legacy_crowd_link(SignupConfig(consent="Yes?"))
    with run.serve_labeling() as base_url:
        link = run.create_link(base_url, HTML_NAME)
        open_as_owner(page, run, base_url)
        expect(page.locator("#links tr")).to_contain_text(["owner (this page)", HTML_NAME, "crowd"])
        row = page.locator("#links tr", has_text=HTML_NAME)
        row.get_by_role("button", name="Revoke").click()  # Playwright dismisses the dialog
        assert httpx.get(link).status_code == 200
        page.once("dialog", lambda dialog: dialog.accept())
        row.get_by_role("button", name="Revoke").click()
        expect(row).to_contain_text("revoked")
        assert httpx.get(link).status_code == 401
        assert_accessible(page)


def test_revoke_form_revokes_all_links_of_named_labeler(make_run, page):
    run = make_run()
    with run.serve_labeling() as base_url:
        links = [run.create_link(base_url, name) for name in ("ann", "ann", "bob")]
        open_as_owner(page, run, base_url)
        page.once("dialog", lambda dialog: dialog.accept())
        page.fill("#revoke input", "ann")
        page.click("#revoke button")
        expect(page.locator("#revoke output")).to_have_text("2 revoked")
        assert [httpx.get(link).status_code for link in links] == [401, 401, 200]


def test_inviting_existing_name_requires_reissue_checkbox(make_run, page):
    run = make_run()
    labeler = run.create_labeler("ann")
    with run.serve_labeling() as base_url:
        open_as_owner(page, run, base_url)
        output = page.locator("#invite output")
        page.fill("#invite [name=name]", "ann")
        page.click("#invite button")
        expect(output).to_contain_text("is taken")
        page.check("#invite [name=reissue]")
        page.click("#invite:not([aria-busy]) button")
        expect(output).to_contain_text("/label/")
        assert run.labeler_repository.authenticate_token(output.inner_text().split("/")[-2]) == labeler
        expect(page.locator("#invite [name=reissue]")).not_to_be_checked()
