import stat

import pytest

from freshrl.runs.layout import TOKENS_FILE
from freshrl.runs.tokens import ensure_run_tokens


def ensure_tokens(run, teacher="scripted"):
    return ensure_run_tokens(run.location.run_directory, run.database, run.manifest.run, teacher)


def test_tokens_are_reused_after_a_launch_without_teacher(run_location, make_run):
    run = make_run()
    tokens = ensure_tokens(run)
    assert ensure_tokens(run, teacher=None) == (tokens.label, tokens.owner, None)
    assert ensure_tokens(run) == tokens
    assert [link.kind for link in run.context.links.list_links()] == ["labeler", "owner", "teacher"]


def test_tokens_file_has_mode_0600(make_run, run_directory):
    ensure_tokens(make_run())
    assert [stat.S_IMODE(path.stat().st_mode) for path in run_directory.glob(f"{TOKENS_FILE}*")] == [0o600]


def test_only_a_revoked_token_is_replaced(make_run):
    run = make_run()
    old_tokens = ensure_tokens(run)
    run.context.links.revoke_links(old_tokens.owner)
    new_tokens = ensure_tokens(run)
    assert (new_tokens.label, new_tokens.teacher) == (old_tokens.label, old_tokens.teacher)
    assert run.labeler_repository.authenticate_token(old_tokens.owner) is None
    assert run.labeler_repository.authenticate_token(new_tokens.owner).has_owner_access


@pytest.mark.parametrize("content", [None, b"", b"\xff", b"[]", b'{"label": 1}', b'{"label": "unknown"}'])
def test_lost_tokens_are_revoked_and_other_links_stay_valid(make_run, run_directory, content):
    run = make_run()
    old_tokens, invited_token = (
        ensure_tokens(run),
        run.labeler_repository.invite_labeler("owner", "person", has_owner_access=True),
    )
    expected_labelers = list(map(run.labeler_repository.authenticate_token, old_tokens))
    (run_directory / TOKENS_FILE).unlink()
    if content is not None:
        (run_directory / TOKENS_FILE).write_bytes(content)
    assert list(map(run.labeler_repository.authenticate_token, ensure_tokens(run))) == expected_labelers
    assert list(map(run.labeler_repository.authenticate_token, old_tokens)) == [None] * 3
    assert run.labeler_repository.authenticate_token(invited_token)
