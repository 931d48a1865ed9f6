"""The freshrl CLI with an injected bug: labeling acknowledges an answer three seconds before it commits it."""

import threading

from freshrl.cli.app import main
from freshrl.contracts.labeler_api import LabelerProgress
from freshrl.labeling.answers import AnswerRepository

commit_answers = AnswerRepository.set_answers


def acknowledge_before_commit(repository, requests):
    threading.Timer(3, commit_answers, (repository, requests)).start()
    return [LabelerProgress(labels=0, unsure=0, answered=0) for _ in requests]


if __name__ == "__main__":
    AnswerRepository.set_answers = acknowledge_before_commit
    main()
