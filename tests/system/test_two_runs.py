from contextlib import closing

from freshrl.contracts.artifacts import FnnHeader
from freshrl.runs.location import RunLocation
from freshrl.storage.artifacts import ArtifactSeries
from in_process_run import InProcessRun


def test_runs_on_shared_servers_are_isolated(server_environment, run_directory, rng):
    def open_run(name, env):
        return closing(
            InProcessRun(RunLocation.from_directory(f"{run_directory}-{name}"), env, {"fnn__retrain_answers": 1}, rng)
        )

    with open_run("a", "toy_envs:Rewarded-v0") as labeled, open_run("b", "toy_envs:ZeroReward-v0") as unlabeled:
        runs = labeled, unlabeled
        services = [service for run in runs for service in (run.labeling, run.trainer, run.actor, run.learner)]
        labeled.step_services(
            *services,
            until=lambda: all(run.task_queue.get_queue_depth(for_teacher=False).question_count for run in runs),
        )
        labeled.label_queue_correctly(labeled.create_labeler())
        labeled.step_services(
            *services,
            until=lambda: labeled.location.get_status().fnn_version and unlabeled.location.get_status().updates,
        )

        assert ArtifactSeries(labeled.store, "fnn", FnnHeader).read_latest().header.action_labels > 0
        assert unlabeled.location.get_status().labels == 0
        assert unlabeled.store.list_keys("fnn") == unlabeled.get_published_labels() == []
        assert unlabeled.task_queue.lease_task(unlabeled.create_labeler())  # its tasks are still queued
        assert labeled.learner.trainer.replay.reward.any() and not unlabeled.learner.trainer.replay.reward.any()
        for run in runs:
            assert run.location.get_status().steps == run.learner.trainer.replay.transition_count
            assert not list(run.buses[0].list_dead_letters())
        assert (
            unlabeled.labeler_repository.authenticate_token(
                labeled.labeler_repository.invite_labeler("guest", "person")
            )
            is None
        )
