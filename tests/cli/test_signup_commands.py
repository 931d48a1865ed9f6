"""The `freshrl crowd` commands for sign-up links, payments and erasure."""

import json

import pytest
from typer.testing import CliRunner

from crowd_participants import answer_questions, build_parameters, join_study
from freshrl.cli.app import app
from freshrl.contracts.errors import FreshError


def test_link_payment_and_erasure_commands(make_run, run_directory, tmp_path):
    def run_command(command, *arguments, **options):
        arguments = ["crowd", command, str(run_directory), *map(str, arguments)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False, **options)

    run = make_run()
    run.create_gold()
    run_command("budget", 5)
    (consent_path := tmp_path / "consent.txt").write_text("Yes?")
    result = run_command("open", "--consent", consent_path, "--quota", 2, "--places", 3, "--full-code", "FULL")
    assert "budget is 1 answers too small" in result.stderr
    link_id, *cells = run_command("links").stdout.splitlines()[1].split()
    assert cells == ["open", "0/3", "2", result.stdout.strip()]

    assert not run_command("edit", link_id, "--places", 2, "--full-code", "").stderr
    link = run.context.signup_links.find_link(cells[-1].split("/")[-2])
    assert (link.config.places, link.config.quota, link.config.full_code) == (2, 2, None)
    for command, expected_value in ("close", True), ("reopen", False):
        run_command(command, link_id)
        assert json.loads(run_command("links", "--json").stdout)[0]["is_closed"] == expected_value

    for participant_id, study_id in ("p1", "s1"), ("p2", "s2"):
        answer_questions(run, join_study(run, link, build_parameters(participant_id, study_id)), 2)
    assert run_command("payments", "--ids", "--study", "s2").stdout == "p2\n"
    assert run_command("payments").stdout.splitlines()[1].split()[:5] == ["p1", "s1", "completed", "approve", "2"]
    with pytest.raises(FreshError, match="one of this run's studies: s1, s2"):
        run_command("payments", "--ids")
    with pytest.raises(FreshError, match="no crowd link with id 'x'"):
        run_command("close", "x")

    assert run_command("erase", "p1", input="n\n").exit_code == 1
    assert "p1," in run_command("payments", "--csv").stdout
    assert "participant-" in run_command("erase", "p1", "--yes").stdout
    assert [row["participant_id"] for row in json.loads(run_command("payments", "--json").stdout)] == [None, "p2"]
