"""Creating, listing and revoking links, through the command line and the HTTP API."""

import json
import secrets
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa
from fastapi.testclient import TestClient
from typer.testing import CliRunner

from freshrl.cli.app import app
from freshrl.contracts.errors import FreshError
from freshrl.contracts.labeler_api import format_link
from freshrl.contracts.owner_api import SignupConfig
from freshrl.labeling.api.app import create_app
from freshrl.labeling.api.auth import REVOCATION_TTL_SECONDS
from freshrl.labeling.context import LabelingContext
from freshrl.labeling.errors import ForbiddenError
from freshrl.labeling.tokens import hash_token
from freshrl.runs.location import RunLocation
from labeling.manual_clock import ManualClock
from polling import wait_until

SIGNUP_CONFIG = SignupConfig(consent="Yes?", quota=1, id_parameter="id", other_parameters=[], completion_code="C0DE")


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout.strip()


def list_links(run_directory):
    return json.loads(run_command("links", "list", run_directory, "--json"))


def get_token(link):
    return link.split("/")[-2]


def call_api(base_url, token, method, path, body=None):
    return httpx.request(method, f"{base_url}/api/{path}", headers={"Authorization": f"Bearer {token}"}, json=body)


def get_quotas(run):
    return {labeler.name: labeler.quota for labeler in run.moderation.get_report().labelers}


def open_crowd_link(run):
    run.create_gold()
    token = run.context.signup_links.create_link(SIGNUP_CONFIG)
    return token, run.context.signup_links.find_link(token)


def test_list_shows_every_kind_of_link_and_no_token(run_location, make_run, run_directory):
    run = make_run()
    tokens = [run.insert_legacy_crowd_link(SIGNUP_CONFIG)]
    for options in ["--name", "ann"], ["--teacher"], ["--owner"]:
        tokens.append(get_token(run_command("invite", run_directory, *options)))
    links, table = list_links(run_directory), run_command("links", "list", run_directory)
    expected = [("crowd", None), ("labeler", "ann"), ("teacher", "teacher"), ("owner", "owner")]
    assert [(link["kind"], link["name"]) for link in links] == expected
    assert [line.split()[:3] for line in table.splitlines()[1:]] == [
        [link["id"], link["kind"], "active"] for link in links
    ]
    assert not any(token in table + json.dumps(links) for token in tokens)


@pytest.mark.parametrize(
    ("target", "expected_validity"),
    [
        ("{id}", [False, True, True]),
        ("{link}", [False, True, True]),
        ("https://example.org/label/label/{token}?x=1", [False, True, True]),
        ("ann", [False, False, True]),
        ("ANN", [False, False, True]),
    ],
)
def test_revoke_accepts_an_id_a_link_or_a_name(run_location, make_run, run_directory, target, expected_validity):
    run = make_run()
    tokens = [run.labeler_repository.invite_labeler(name, "person") for name in ("ann", "ann", "bob")]
    target = target.format(
        id=list_links(run_directory)[0]["id"], link=format_link("http://host", tokens[0]), token=tokens[0]
    )
    run_command("links", "revoke", run_directory, target)
    assert [run.labeler_repository.authenticate_token(token) is not None for token in tokens] == expected_validity
    assert [link["revoked_at"] is None for link in list_links(run_directory)] == expected_validity


def test_unknown_target_revokes_nothing(make_run, run_directory):
    run = make_run()
    token = run.labeler_repository.invite_labeler("ann", "person")
    with pytest.raises(FreshError, match=r"no link of this run .* 'bob'"):
        run_command("links", "revoke", run_directory, "ann", "bob")
    assert run.labeler_repository.authenticate_token(token)


def test_repeated_revocation_keeps_the_first_time(make_run, run_directory):
    make_run().labeler_repository.invite_labeler("ann", "person")
    run_command("links", "revoke", run_directory, "ann")
    expected = list_links(run_directory)
    run_command("links", "revoke", run_directory, "ann")
    assert list_links(run_directory) == expected


def test_links_are_isolated_between_runs_in_one_database(server_environment, make_run, run_directory):
    run = make_run()
    links = [
        format_link("http://host", token)
        for token in (
            run.labeler_repository.invite_labeler("ann", "person"),
            run.insert_legacy_crowd_link(SIGNUP_CONFIG),
        )
    ]
    other_directory = run_directory.with_name(f"{run_directory.name}-other")
    RunLocation.from_directory(other_directory).create(run.manifest.env, run.manifest.settings)
    assert list_links(other_directory) == []
    for target in "ann", *links:
        with pytest.raises(FreshError, match="no link of this run"):
            run_command("links", "revoke", other_directory, target)


def test_revocation_reaches_replicas_that_cached_the_tokens(run_location, make_run, run_directory):
    run = make_run()
    tokens = {
        "label": run.labeler_repository.invite_labeler("ann", "person"),
        "owner": run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True),
        "join": run.insert_legacy_crowd_link(SIGNUP_CONFIG),
    }
    other_token = run.labeler_repository.invite_labeler("bob", "person")
    with run.serve_labeling() as first, run.serve_labeling() as second, httpx.Client() as client:
        links = [format_link(base_url, token, page) for base_url in (first, second) for page, token in tokens.items()]
        assert {client.get(link).status_code for link in links} == {200}
        run_command("links", "revoke", run_directory, *links)
        wait_until(lambda: {client.get(link).status_code for link in links} == {401})
        assert call_api(second, tokens["label"], "POST", "tasks").json() == {"detail": "this link has been revoked"}
        assert call_api(second, other_token, "GET", "session").status_code == 200


def test_cached_token_needs_no_query_within_the_ttl(make_run):
    run, clock, statements = make_run(), ManualClock(), []
    link = run.create_link("", "ann")
    with TestClient(create_app(run.context, clock)) as client, run.database.read() as connection:
        sa.event.listen(connection.engine, "before_cursor_execute", lambda *event: statements.append(event[2]))
        for expected_query_count in 2, 3:  # the token once, and the revoked hashes once per TTL
            for _ in range(5):
                assert client.get(link).status_code == 200
            assert sum("credentials" in statement for statement in statements) == expected_query_count
            clock.advance(REVOCATION_TTL_SECONDS)


def test_revocation_keeps_the_labels_in_training(make_run, run_directory):
    run = make_run()
    [clip], labeler = run.enqueue_placeholder_clips(1), run.create_labeler("ann")
    run.task_queue.lease_task(labeler)
    run.submit_answer(labeler, clip, 1, "action", "good")
    expected = run.get_published_labels(), run.moderation.get_report()
    run_command("links", "revoke", run_directory, "ann")
    assert len(expected[0]) == 1
    assert (run.get_published_labels(), run.moderation.get_report()) == expected


@pytest.mark.parametrize("target", ["id:p1", "/label/{token}/"])
def test_revoked_participant_cannot_rejoin(run_location, make_run, run_directory, target):
    run = make_run()
    _, signup_link = open_crowd_link(run)
    token = run.context.signup_links.register_participant(signup_link, {"id": "p1"})
    run_command("links", "revoke", run_directory, target.format(token=token))
    with pytest.raises(ForbiddenError, match="revoked"):
        run.context.signup_links.register_participant(signup_link, {"id": "p1"})
    assert run.labeler_repository.authenticate_token(
        run.context.signup_links.register_participant(signup_link, {"id": "p2"})
    )


def test_revoked_crowd_link_rejects_signups_even_if_cached(run_location, make_run, run_directory):
    run = make_run()
    token, signup_link = open_crowd_link(run)
    run_command("links", "revoke", run_directory, f"/join/{token}/")
    assert run.context.signup_links.find_link(token) is None
    with pytest.raises(ForbiddenError, match="revoked"):
        run.context.signup_links.register_participant(signup_link, {"id": "p1"})


def test_completion_code_survives_crowd_link_revocation(make_run, run_directory):
    run = make_run()
    crowd_token, signup_link = open_crowd_link(run)
    token = run.context.signup_links.register_participant(signup_link, {"id": "p1"})
    run_command("links", "revoke", run_directory, f"/join/{crowd_token}/")
    with run.serve_labeling() as base_url:
        task = call_api(base_url, token, "POST", "tasks").json()
        path = "clips/{clip}/steps/{step}/{kind}".format(**task, **task["questions"][0])
        call_api(base_url, token, "PUT", path, {"verdict": "good"})
        assert call_api(base_url, token, "GET", "session").json()["completion"]["code"] == "C0DE"


def test_links_of_an_earlier_release_are_listed_and_revocable(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "compatibility" / "schema-2.tar.xz", tmp_path)
    run_directory, token = tmp_path / "sample", secrets.token_hex(16)
    with closing(sqlite3.connect(run_directory / "state.sqlite")) as connection, connection:
        connection.execute("INSERT INTO credentials SELECT ?, id, 1 FROM labelers", [hash_token(token)])
        connection.execute(
            "INSERT INTO entrances SELECT ?, run, ? FROM labelers", [hash_token("c"), SIGNUP_CONFIG.model_dump_json()]
        )
    context, links = LabelingContext(*RunLocation.from_directory(run_directory).open()), list_links(run_directory)
    assert {link["kind"] for link in links} == {"labeler", "owner", "crowd"}
    assert context.labeler_repository.authenticate_token(token) and context.signup_links.find_link("c")
    run_command("links", "revoke", run_directory, *(link["id"] for link in links))
    assert (context.labeler_repository.authenticate_token(token), context.signup_links.find_link("c")) == (None, None)


def test_invite_without_a_name_creates_an_ordinary_labeler_each_time(make_run, run_directory):
    run = make_run()
    labelers = [
        run.labeler_repository.authenticate_token(get_token(run_command("invite", run_directory))) for _ in range(2)
    ]
    assert [labeler.standing for labeler in run.moderation.get_report().labelers] == ["qualifying"] * 2
    assert labelers[0].id != labelers[1].id


@pytest.mark.parametrize("options", [[], ["--teacher"], ["--owner"]])
def test_invite_rejects_a_duplicate_name(make_run, run_directory, options):
    run = make_run()
    run_command("invite", run_directory, "--name", "Zoë B", "--quota", 7)
    for name in "Zoë B", "ZOË b", " Zoë  B ", "Zoe\u0308 B", "owner", "Owner":
        with pytest.raises(FreshError, match=r"is taken .*--reissue"):
            run_command("invite", run_directory, "--name", name, "--quota", 99, *options)
    assert get_quotas(run) == {"Zoë B": 7}


def test_invitation_route_rejects_a_duplicate_name(run_location, make_run):
    run = make_run()
    token = run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True)
    with run.serve_labeling() as base_url:
        status_codes = [
            call_api(base_url, token, "POST", "owner/invitations", {"name": name, "quota": quota}).status_code
            for quota, name in enumerate(["ann", "ann", "ANN", "owner", "OWNER"], start=1)
        ]
    assert status_codes == [200, 409, 409, 409, 409]
    assert get_quotas(run) == {"owner": None, "ann": 1}


@pytest.mark.parametrize(("options", "expected_quota"), [([], 7), (["--quota", 9], 9)])
def test_reissue_keeps_the_identity_and_changes_only_a_given_quota(make_run, run_directory, options, expected_quota):
    run = make_run()
    first = run_command("invite", run_directory, "--name", "ann", "--quota", 7)
    second = run_command("invite", run_directory, "--name", "Ann", "--reissue", *options)
    assert run.labeler_repository.authenticate_token(get_token(first)) == run.labeler_repository.authenticate_token(
        get_token(second)
    )
    assert get_quotas(run) == {"ann": expected_quota}


def test_reissue_gives_the_owner_a_labeling_link_on_a_new_run(make_run, run_directory):
    run = make_run()
    link = run_command("invite", run_directory, "--name", "owner", "--reissue")
    assert not run.labeler_repository.authenticate_token(get_token(link)).has_owner_access
    assert [labeler.standing for labeler in run.moderation.get_report().labelers] == ["owner"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--reissue"], "--reissue needs --name"),
        (["--reissue", "--name", "ann"], "no person named 'ann'"),
        (["--reissue", "--name", "owner", "--teacher"], "no teacher named 'owner'"),
        (["--name", ""], "for name"),
        (["--teacher", "--owner"], "mutually exclusive"),
    ],
)
def test_invite_rejects_invalid_options(make_run, run_directory, options, message):
    run = make_run()
    with pytest.raises(FreshError, match=message):
        run_command("invite", run_directory, *options)
    assert get_quotas(run) == {}


@pytest.mark.parametrize("name", ["owner", "teacher"])
def test_invite_owner_and_invite_teacher_can_be_repeated(make_run, run_directory, name):
    run = make_run()
    labelers = {
        run.labeler_repository.authenticate_token(get_token(run_command("invite", run_directory, f"--{name}")))
        for _ in range(2)
    }
    assert [labeler.name for labeler in labelers] == [name]


def test_api_sends_only_allow_listed_environment_fields(make_run):
    run = make_run()
    expected_fields = {"name", "actions", "bounds", "playfield", "steps_per_second", "instructions", "examples"}
    spec = run.manifest.env.model_copy(update={"arguments": {"api_key": "s3cret"}})
    run.manifest = run.manifest.model_copy(update={"env": spec})
    token = run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True)
    with run.serve_labeling() as base_url:
        for path in "session", "owner/overview":
            response = call_api(base_url, token, "GET", path)
            assert "s3cret" not in response.text
            assert set(response.json()["game"]) == expected_fields


def test_crowd_open_requires_gold(run_location, make_run, run_directory, tmp_path):
    make_run()
    (consent_file := tmp_path / "consent.txt").write_text("Yes?")
    with pytest.raises(FreshError, match=r"no gold questions.*freshrl crowd gold"):
        run_command("crowd", "open", run_directory, "--consent", consent_file)
    assert list_links(run_directory) == []


def test_crowd_link_route_requires_gold(make_run):
    run = make_run()
    token = run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True)
    with run.serve_labeling() as base_url:
        response = call_api(base_url, token, "POST", "owner/entrances", {"consent": "Yes?"})
    assert response.status_code == 422
    assert "Make gold" in response.json()["detail"]


def test_open_crowd_link_blocks_removing_gold(run_location, make_run, run_directory):
    run = make_run()
    token, _ = open_crowd_link(run)
    with pytest.raises(FreshError, match="while crowd links are open"):
        run_command("crowd", "gold", run_directory, "--count", 0)
    assert run.moderation.get_report().gold == 20
    run_command("links", "revoke", run_directory, f"/join/{token}/")
    assert run_command("crowd", "gold", run_directory, "--count", 0) == "0 gold questions"


@pytest.mark.parametrize("verdict", [None, "unsure"])
def test_open_crowd_link_blocks_withdrawing_the_last_gold_answer(make_run, verdict):
    run = make_run()
    open_crowd_link(run)
    owner, [last_label, *other_labels] = run.create_labeler(), run.get_published_labels()
    for label in other_labels:
        run.submit_answer(owner, label.clip, label.step, label.kind, verdict)
    with pytest.raises(FreshError, match="while crowd links are open"):
        run.submit_answer(owner, last_label.clip, last_label.step, last_label.kind, verdict)
    assert run.moderation.get_report().gold == 1


def test_open_crowd_link_blocks_an_import_that_removes_all_gold(make_run, run_directory, tmp_path):
    run, label_file = make_run(), tmp_path / "labels.csv"
    open_crowd_link(run)
    rows = [f"{label.clip}:{label.step}:{label.kind},owner,unsure" for label in run.get_published_labels()]
    label_file.write_text("\n".join(["task,worker,label", *rows]))
    with pytest.raises(FreshError, match="while crowd links are open"):
        run_command("labels", "import", run_directory, label_file)
    assert run.moderation.get_report().gold == 20


def test_revocation_route_rejects_invalid_targets(run_location, make_run):
    run = make_run()
    token = run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True)
    with run.serve_labeling() as base_url:
        for target, expected_status in ("", 422), (7, 422), ("\x00", 404), (" ", 404), ("%", 404), ("/owner/x/", 404):
            assert (
                call_api(base_url, token, "POST", "owner/revocations", {"target": target}).status_code
                == expected_status
            )
