"""Registration of participants through a sign-up link."""

import pytest

from freshrl.contracts.owner_api import SignupConfig
from freshrl.labeling.errors import ForbiddenError, QuotaExceededError, RequestError
from labeling.simulated_labelers import get_labeler_report


def test_signup_link_maps_each_platform_id_to_one_labeler(run_location, make_run):
    run = make_run()
    run.create_gold()
    link = run.context.signup_links.find_link(
        run.context.signup_links.create_link(SignupConfig(consent="Yes?", places=2))
    )

    def sign_up(participant_id, session="s"):
        token = run.context.signup_links.register_participant(
            link, {"PROLIFIC_PID": participant_id, "STUDY_ID": "t", "SESSION_ID": session}
        )
        return run.labeler_repository.authenticate_token(token)

    assert sign_up("owner") == sign_up("owner") != sign_up("b")
    assert get_labeler_report(run, "PROLIFIC_PID:owner").standing == "qualifying"
    with pytest.raises(ForbiddenError):
        sign_up("b", session="guessed")
    with pytest.raises(QuotaExceededError):
        sign_up("c")
    with pytest.raises(RequestError, match="lacks PROLIFIC_PID"):
        run.context.signup_links.register_participant(link, {})
    link = run.context.signup_links.find_link(run.context.signup_links.create_link(SignupConfig(consent="And again?")))
    with pytest.raises(ForbiddenError):
        sign_up("b")
    run.moderation.set_budget(0)
    with pytest.raises(QuotaExceededError):  # otherwise the participant would get a completion code without answering
        sign_up("d")
    assert [labeler.name for labeler in run.moderation.get_report().labelers] == [
        "owner",
        "PROLIFIC_PID:owner",
        "PROLIFIC_PID:b",
    ]
