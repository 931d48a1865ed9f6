import json

import pytest
from typer.testing import CliRunner

from freshrl.cli.app import app
from freshrl.contracts.errors import FreshError


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output.strip()


def get_token(link):
    return link.split("/")[-2]


def test_crowd_and_invite_commands(make_run, run_directory, tmp_path):
    run = make_run("toy_envs:Rewarded-v0", labeling__queue_questions=80)
    run.fill_queue()
    run.label_queue_correctly(run.create_labeler())
    assert run_command("crowd", "gold", run_directory, "--count", 20) == "20 gold questions"
    run_command("crowd", "budget", run_directory, 900)
    owner_token = get_token(run_command("invite", run_directory, "--owner"))
    labeler_token = get_token(run_command("invite", run_directory, "--name", "a b", "--quota", 7))
    assert run.labeler_repository.authenticate_token(owner_token).has_owner_access
    assert not run.labeler_repository.authenticate_token(labeler_token).has_owner_access
    for action, expected_status in ("pause", "paused"), ("ban", "banned"), ("resume", "qualifying"):
        run_command("crowd", action, run_directory, "a b")
        assert run_command("crowd", "list", run_directory).splitlines()[-1].split()[0] == expected_status
    report = json.loads(run_command("crowd", "list", run_directory, "--json"))
    assert (report["gold"], report["budget"], report["labelers"][1]["quota"]) == (20, 900, 7)

    run_command("invite", run_directory, "--teacher")
    assert run.moderation.get_report().labelers[-1].standing == "qualifying"

    (consent_path := tmp_path / "consent.txt").write_bytes("\ufeffÇa va?\r\n".encode())
    link = run_command(
        "crowd", "open", run_directory, "--consent", consent_path, "--parameter", "id", "--completion-code", "X"
    )
    signup_link = run.context.signup_links.find_link(get_token(link))
    assert (signup_link.parameters, signup_link.config.consent, signup_link.config.completion_code) == (
        ["id"],
        "Ça va?\n",
        "X",
    )
    for arguments, expected_message in [
        (
            ["crowd", "open", run_directory, "--consent", consent_path, "--completion-url", "javascript:x"],
            "for completion_url",
        ),
        (["crowd", "ban", run_directory, "nobody"], "no labeler named 'nobody'"),
        (["invite", run_directory, "--name", "c", "--quota", 0], "for quota"),
        (["invite", run_directory, "--quota", 9], "needs --name"),
        (["labels", "export", run_directory, tmp_path / "labels.xlsx"], "must end in one of"),
    ]:
        with pytest.raises(FreshError, match=expected_message):
            run_command(*arguments)
