"""Labels on several steps in the feedback buffer."""

import numpy as np
import pytest

from freshrl.contracts.array_dict import PAST_ACTIONS, VECTOR
from freshrl.feedback.buffer import FeedbackBuffer
from freshrl.fnn_trainer.label_sync import LabelSynchronizer
from labeled_steps import create_label, store_clip, store_revision

TARGETS, ACTIONS = [0, 1, 2] * 4, [2, 2, 1] * 4


@pytest.fixture
def run(make_run):
    return make_run(view__past_actions=2)


@pytest.fixture
def synchronizer(run):
    return LabelSynchronizer(run.manifest, run.store)


def test_a_range_has_a_state_for_each_step_and_counts_as_the_root_of_its_length(run, synchronizer):
    label = create_label(1, store_clip(run, TARGETS, ACTIONS), "action", "bad", step=1, last_step=4)
    synchronizer.apply_revision(store_revision(run, 1, label))
    buffer, rows = synchronizer.buffer, synchronizer.buffer.get_training_rows()
    assert buffer.get_states(rows)[VECTOR].argmax(-1).tolist() == [[0, 1], [1, 2], [2, 0], [0, 1]]
    assert buffer[PAST_ACTIONS].tolist() == [[-1, 2], [2, 2], [2, 1], [1, 2]]
    assert (buffer["action"].tolist(), buffer["vote"].tolist()) == ([2, 1, 2, 2], [-1] * 4)
    assert (buffer.sum_shares(rows), buffer.count_labels()) == (2, (1, 0, 0))


def test_an_edit_replaces_every_step_of_a_label_also_after_a_restart(run, synchronizer):
    clip_id = store_clip(run, TARGETS * 10, ACTIONS * 10)
    demonstration = create_label(1, clip_id, "demonstration", "good", last_step=99)
    synchronizer.apply_revision(store_revision(run, 1, demonstration, create_label(2, clip_id, "takeover", "bad")))
    edited = demonstration.model_copy(update={"last_step": 2, "weight": 0.5})
    synchronizer.apply_revision(store_revision(run, 2, edited))
    restored = FeedbackBuffer(run.manifest.state_spec, run.manifest.settings.fnn)
    restored.load_state(synchronizer.buffer.export_state())
    assert len(restored) == 4
    for buffer in synchronizer.buffer, restored:
        assert buffer["weight"][buffer.get_training_rows()].tolist() == [1, 0.5, 0.5, 0.5]
        assert buffer.count_labels().actions == buffer.get_revision(1) == 2
        buffer.withdraw(1, revision=3)
        assert buffer["id"][buffer.get_training_rows()].tolist() == [2]


def test_the_second_segment_of_a_comparison_has_no_history_from_the_first(run, synchronizer):
    clip_id = store_clip(run, [0, 0, 1, 1, 1, 2], [2, 2, 0, 0, 1, 1], segments=[(0, 2), (4, 6)], padding_steps=2)
    synchronizer.apply_revision(store_revision(run, 1, create_label(1, clip_id, "comparison", "second")))
    buffer = synchronizer.buffer
    assert buffer.get_states(np.arange(4))[VECTOR].argmax(-1).tolist() == [[0, 0], [0, 0], [1, 1], [1, 2]]
    assert buffer[PAST_ACTIONS].tolist() == [[-1, -1], [-1, 2], [-1, -1], [-1, 1]]
    assert (buffer["vote"].tolist(), buffer.count_labels()) == ([-1, -1, 1, 1], (0, 0, 1))
    assert not len(buffer.get_training_rows())


def test_labels_that_do_not_fit_their_clip_are_skipped(run, synchronizer):
    clip_id = store_clip(run, TARGETS, ACTIONS)
    labels = [
        create_label(1, clip_id, "action", "good", last_step=12),
        create_label(2, clip_id, "action", "good", step=3, last_step=2),
        create_label(3, clip_id, "comparison", "first"),
        create_label(4, clip_id, "action", "first"),
        create_label(5, clip_id, "action", "bad", better_vector=[0, 0, 0]),
        create_label(6, clip_id, "state", "good"),
    ]
    synchronizer.apply_revision(store_revision(run, 1, *labels))
    assert synchronizer.buffer["id"].tolist() == [6]


def test_a_buffer_of_single_labels_without_the_newer_columns_loads(run, synchronizer):
    clip_id = store_clip(run, TARGETS, ACTIONS)
    labels = create_label(1, clip_id, "state", "good"), create_label(2, clip_id, "action", "bad")
    synchronizer.apply_revision(store_revision(run, 1, *labels))
    arrays, restored = (
        synchronizer.buffer.export_state(),
        FeedbackBuffer(run.manifest.state_spec, run.manifest.settings.fnn),
    )
    restored.load_state({name: arrays[name] for name in arrays.keys() - {"kind", "share", "segment", "action_vector"}})
    np.testing.assert_equal(restored.export_state(), arrays)
