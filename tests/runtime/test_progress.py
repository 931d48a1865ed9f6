import pytest

from freshrl.runtime.progress import describe_fnn_wait
from freshrl.storage.run_status import RunStatus
from in_process_run import make_manifest

ROUNDS_SETTINGS = {"labeling__strategy": "rounds", "labeling__random_episodes": 100}


@pytest.mark.parametrize(
    ("settings", "counts", "expected"),
    [
        ({}, {}, None),
        (ROUNDS_SETTINGS, {"episodes": 7}, "waiting for random episodes to label: 7 of 100"),
        (ROUNDS_SETTINGS, {"episodes": 130}, "waiting for random episodes to label: 100 of 100"),
        (ROUNDS_SETTINGS, {"episodes": 130, "labels": 1200}, "waiting for the first labels: 1,200 of 5,000"),
        (ROUNDS_SETTINGS, {"episodes": 130, "labels": 5000, "fnn_version": 1}, None),
        (ROUNDS_SETTINGS | {"learner__wait_for_fnn": False}, {}, None),
        ({"learner__wait_for_fnn": True}, {"episodes": 7}, "waiting for the first labels: 0 of 5,000"),
    ],
)
def test_describe_fnn_wait_names_what_is_missing(settings, counts, expected):
    status = RunStatus(**dict.fromkeys(RunStatus.model_fields, 0) | {"game": "test"} | counts)
    assert describe_fnn_wait(make_manifest(fnn__first_labels=5000, **settings).settings, status) == expected
