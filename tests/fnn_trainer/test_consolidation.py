import pytest

from freshrl.contracts.artifacts import FnnHeader
from freshrl.feedback.training import FeedbackNetworkTrainer
from freshrl.fnn_trainer.service import FnnTrainerService
from freshrl.storage.artifacts import ArtifactSeries


def add_labels(run):
    run.fill_queue()
    run.label_queue_correctly(run.create_labeler())
    run.labeling.step()


@pytest.mark.parametrize(("update_count", "expected_new_versions"), [(20, 1), (0, 0)])
def test_the_fnn_is_consolidated_once_after_labels_stop(make_run, rng, update_count, expected_new_versions):
    run, now = make_run(fnn__consolidation_updates=update_count), 0
    add_labels(run)

    def step_trainer(trainer):
        trainer.step()
        return ArtifactSeries(run.store, "fnn", FnnHeader).read_latest()

    trainer = FnnTrainerService(run.create_service_context(), 1, rng, clock=lambda: now)
    first_fnn = step_trainer(trainer)
    now += run.manifest.settings.fnn.retrain_seconds - 1
    assert step_trainer(trainer).key == first_fnn.key
    for _ in range(2):
        now += 100
        last_fnn = step_trainer(trainer)
    assert last_fnn.header.version == first_fnn.header.version + expected_new_versions
    weight_name = "action_heads.weight"
    assert (last_fnn.arrays[weight_name] != first_fnn.arrays[weight_name]).any() == bool(update_count)
    restarted_trainer = FnnTrainerService(run.create_service_context(), 2, rng, clock=lambda: now)
    assert step_trainer(restarted_trainer).key == last_fnn.key


def test_few_labels_change_a_pretrained_fnn_less(make_run, rng):
    run = make_run()
    add_labels(run)
    run.trainer.step()
    changes = []
    for is_pretrained in True, False:
        trainer = FeedbackNetworkTrainer(run.manifest.state_spec, run.manifest.settings.fnn, rng)
        trainer.is_pretrained, initial_weight = is_pretrained, trainer.fnn.action_heads.weight.clone()
        trainer.fit(run.trainer.labels.buffer, 1)
        changes.append((trainer.fnn.action_heads.weight - initial_weight).abs().mean())
    assert 0 < changes[0] < changes[1] / 4
