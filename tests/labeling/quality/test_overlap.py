"""Assignment of one clip to several labelers."""

from labeling.simulated_labelers import ONE_QUESTION, create_available_labelers, get_labeler_report, label_tasks


def test_clip_goes_to_distinct_labelers_and_to_more_on_disagreement(run_location, make_run):
    run = make_run(crowd__overlap=2, crowd__max_overlap=3)
    first, second, third, fourth = create_available_labelers(run, "first", "second", "third", "fourth")
    agreed, disputed = run.enqueue_placeholder_clips(2, ONE_QUESTION)
    assert label_tasks(run, first, lambda _: "good") == [agreed, disputed]
    # Otherwise the queue would count as full although `first` can lease nothing from it.
    assert run.task_queue.get_queue_depth(for_teacher=False).question_count == 0
    assert label_tasks(run, second, lambda clip: "good" if clip == agreed else "bad") == [agreed, disputed]
    assert [label_tasks(run, labeler) for labeler in (first, third, fourth)] == [[], [disputed], []]


def test_fractional_overlap_is_a_mean_and_requires_another_labeler(make_run):
    run = make_run(crowd__overlap=1.25)
    run.enqueue_placeholder_clips(10, ONE_QUESTION)
    assert len(label_tasks(run, run.create_labeler("first"))) == 10
    first, second = create_available_labelers(run, "first", "second")
    assert get_labeler_report(run, "second").answered <= 2
    run.enqueue_placeholder_clips(300, ONE_QUESTION)
    label_tasks(run, first)
    assert 40 < len(label_tasks(run, second)) < 110
