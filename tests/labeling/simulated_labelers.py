"""Simulated labelers that drive an `InProcessRun`'s task queue."""

ONE_QUESTION = [(1, "action")]


def get_true_verdict(clip):
    return "good" if clip[0] in "01234567" else "bad"


def get_wrong_verdict(clip):
    return "bad" if get_true_verdict(clip) == "good" else "good"


def label_tasks(run, labeler, get_verdict=get_true_verdict, max_tasks=10_000):
    """Answer each question with `get_verdict(clip_id)` until the queue is empty. Return the clip ids."""
    clip_ids = []
    while len(clip_ids) < max_tasks and (task := run.task_queue.lease_task(labeler)):
        for question in task.questions:
            run.submit_answer(labeler, task.clip, question.step, question.kind, get_verdict(task.clip))
        run.task_queue.finish_task(labeler, task.clip)
        clip_ids.append(task.clip)
    return clip_ids


def get_labeler_report(run, name):
    return next(labeler for labeler in run.moderation.get_report().labelers if labeler.name == name)


def create_available_labelers(run, *names):
    """Create labelers who have just answered, which makes them available for overlapping assignments."""
    labelers = [run.create_labeler(name) for name in names]
    run.enqueue_placeholder_clips(len(names), ONE_QUESTION)
    for labeler in labelers:
        run.submit_answer(labeler, run.task_queue.lease_task(labeler).clip, 1, "action", "unsure")
    while sum(len(label_tasks(run, labeler, lambda _: "unsure")) for labeler in labelers):
        pass
    return labelers
