"""Labels a run with a simulated owner and 20 simulated labelers, 6 of them random, constant or adversarial."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from freshrl.contracts.errors import BackendUnavailableError
from freshrl.contracts.labeler_api import format_link
from freshrl.labeling.labelers import OWNER, LabelerRepository
from freshrl.labeling.moderation import LabelerModeration
from freshrl.runs.location import RunLocation
from freshrl.teachers.client import TeacherClient

HONEST_TEACHERS = ["noisy"] * 10 + ["stricter"] * 4
UNRELIABLE_TEACHERS = ["guessing"] * 3 + ["always-bad"] + ["contrary"] * 2
ANSWER_BUDGET, OWNER_LABEL_COUNT, ANSWERS_PER_MINUTE = 5000, 200, 80


def simulate_crowd(location: RunLocation, base_url: str, stop_event: threading.Event, *, use_gold: bool) -> dict:
    """The owner labels first, and those labels become gold. They and the gold checks count toward `ANSWER_BUDGET`."""
    manifest, _, database = location.open()
    labeler_repository, moderation = (
        LabelerRepository(database, manifest.run),
        LabelerModeration(database, manifest.run),
    )

    def run_teacher(teacher: str, name: str, **limits: int | None) -> None:
        with suppress(BackendUnavailableError):  # the run ended before the teacher
            TeacherClient(
                teacher, format_link(base_url, labeler_repository.invite_labeler(name, "teacher")), stop_event, **limits
            ).run()

    httpx.get(f"{base_url}/healthz", timeout=120)
    run_teacher("scripted", OWNER, max_labels=OWNER_LABEL_COUNT, answers_per_minute=None)
    gold_count = moderation.make_gold(OWNER_LABEL_COUNT) if use_gold else 0
    moderation.set_budget(ANSWER_BUDGET - sum(labeler.answered for labeler in moderation.get_report().labelers))
    with ThreadPoolExecutor(len(teachers := HONEST_TEACHERS + UNRELIABLE_TEACHERS)) as pool:
        list(
            pool.map(
                lambda index: run_teacher(
                    teachers[index],
                    f"{teachers[index]} {index}",
                    max_labels=ANSWER_BUDGET,
                    answers_per_minute=ANSWERS_PER_MINUTE,
                ),
                range(len(teachers)),
            )
        )
    labelers = moderation.get_report().labelers
    failed_labelers = [labeler for labeler in labelers if labeler.standing == "failed"]
    answers_until_detection = [
        labeler.answered for labeler in failed_labelers if labeler.name.split()[0] in UNRELIABLE_TEACHERS
    ]
    return {
        "answers": sum(labeler.answered for labeler in labelers),
        "gold": gold_count,
        "checks": sum(labeler.gold_asked for labeler in labelers),
        "caught_after": answers_until_detection,
        "honest_paused": len(failed_labelers) - len(answers_until_detection),
    }
