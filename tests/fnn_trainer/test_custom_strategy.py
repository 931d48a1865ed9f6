"""A user's own query strategy, named as `module:attribute` in `labeling.strategy`."""

from freshrl.contracts.array_dict import VECTOR
from freshrl.contracts.messages import Question, RecordingRequest
from freshrl.fnn_trainer.query_strategies.base import QuerySelection, QueryStrategy

QUERIED_STEP = 17


class FixedStepStrategy(QueryStrategy):
    """Queries the state at `QUERIED_STEP` of each episode."""

    def __init__(self, manifest, buffer, rng):
        super().__init__(manifest, buffer, rng)
        self._recordings = []

    def add_recording(self, recording):
        if recording.header.starts_episode and recording.header.ends_episode:
            self._recordings.append(recording)

    def select_queries(self, fnn, request):
        recordings, self._recordings = self._recordings, []
        return [QuerySelection(recording, [Question(step=QUERIED_STEP, kind="state")]) for recording in recordings]

    def get_recording_request(self, request):
        return RecordingRequest(include_privileged_state=False) if request.question_count else None


def test_a_custom_strategy_selects_the_questions(make_run):
    run = make_run(labeling__strategy=f"{__name__}:FixedStepStrategy")
    run.fill_queue()
    labeler, queries = run.create_labeler(), set()
    while task := run.task_queue.lease_task(labeler):
        episode_steps = run.read_clip(task.clip).observations[VECTOR][:, 3]
        queries |= {(episode_steps[question.step], question.kind) for question in task.questions}
        run.task_queue.finish_task(labeler, task.clip)
    assert queries == {(QUERIED_STEP, "state")}
