"""The label browser in real Chromium."""

from playwright.sync_api import expect

from browser import assert_accessible
from freshrl.contracts.labeler_api import format_link
from labeled_clips import CONTINUOUS_ENV, add_labels_of_all_types, store_beliefs

HTML_NAME = "<img src=x onerror=alert(1)>"


def test_owner_can_browse_filter_play_and_edit_labels(make_run, page):
    run = make_run(CONTINUOUS_ENV, crowd__overlap=1)
    for name in HTML_NAME, "bob", "cat":
        add_labels_of_all_types(run, run.create_labeler(name))
    action, _, comparison, *_ = run.get_published_labels()
    store_beliefs(run, {action.id: 0.1, comparison.id: 0.3})
    token = run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True)
    with run.serve_labeling() as base_url:
        page.goto(format_link(base_url, token, "owner"))
        page.get_by_role("link", name="browse").click()
        expect(page.locator("#summary")).to_have_text("Labels 1 to 12 of 15")
        cards = page.locator(".label-card")
        for text in "Bad action, better: [-0.333]", "The agent chose [1]", HTML_NAME, "The FNN disagrees: belief 10%":
            expect(cards.first).to_contain_text(text)
        still_source = cards.nth(1).get_by_role("img").get_attribute("src")
        cards.nth(1).get_by_role("button", name="Play").click()
        expect(cards.nth(1).get_by_role("img")).not_to_have_attribute("src", still_source)

        cards.nth(1).get_by_role("button", name="Equal").click()
        expect(cards.nth(1).get_by_role("button", name="Equal")).to_have_attribute("aria-pressed", "true")
        cards.first.get_by_text("Details").click()
        for vector, expected_text in ("31", "Not saved: better_vector[0]=31 is out of bounds"), ("20", "History (1)"):
            cards.first.get_by_label("one number for each dimension").fill(vector)
            cards.first.get_by_role("button", name="Save").click()
            expect(cards.first).to_contain_text(expected_text)
        assert_accessible(page)

        page.get_by_role("button", name="Next").click()
        expect(cards).to_have_count(3)
        page.get_by_label("Type").select_option("demonstration")
        page.locator("[name=labeler]").select_option(label="cat")
        expect(page.locator("#summary")).to_have_text("Labels 1 to 1 of 1")
        cards.get_by_role("button", name="Withdraw").click()
        expect(cards.get_by_role("button", name="Restore")).to_be_visible()
        page.reload()
        expect(cards.get_by_role("heading")).to_have_text("Withdrawn: Demonstration, 6 steps")
    labels = run.get_published_labels()
    assert (labels[0].better_vector, labels[2].verdict, labels[-1].weight) == ([20], "equal", 0)
