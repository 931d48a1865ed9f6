"""The raw SQL of `run_status`, against the migrated schema and the labeling service's own writes."""

from freshrl.storage.run_stats import RunStatsRepository
from freshrl.storage.run_status import read_status


def test_status_counts_the_answers_that_labeling_stores(run_location, make_run):
    run = make_run()
    labeler = run.create_labeler()
    [clip_id] = run.enqueue_placeholder_clips(1, questions=((0, "action"), (1, "action"), (2, "action")))
    run.task_queue.lease_task(labeler)
    for step, verdict in (0, "good"), (1, "bad"), (2, "unsure"):
        run.submit_answer(labeler, clip_id, step, "action", verdict)
    for status in run_location.get_status(), read_status(run.manifest, run.database):
        assert (status.labels, status.unsure) == (2, 1)


def test_each_status_field_is_read_from_its_column(run_location, make_run):
    run = make_run()
    repository = RunStatsRepository(run.database, run.manifest.run)
    repository.add_chunk("chunks/a", 100, [])
    repository.update_counters(updates=7, policy_version=5, fnn_version=3, elapsed_seconds=1.5)
    for status in run_location.get_status(), read_status(run.manifest, run.database):
        assert (status.steps, status.episodes, status.updates, status.seconds) == (100, 0, 7, 1.5)
        assert (status.policy_version, status.fnn_version, status.training_score) == (5, 3, None)
        assert status.game == run.manifest.env.name
