"""Stored clips of the bandit environments, and simulated labels of every feedback type on them."""

from contextlib import contextmanager
from uuid import uuid4

import numpy as np
import sqlalchemy as sa
from fastapi.testclient import TestClient

from freshrl.contracts import object_keys
from freshrl.contracts.array_dict import VECTOR
from freshrl.contracts.experience import Clip, ClipHeader, to_action_indices
from freshrl.contracts.label_beliefs import LabelBeliefs, LabelBeliefsHeader
from freshrl.contracts.messages import ClipTask, Question
from freshrl.labeling.api.app import create_app
from freshrl.labeling.play_labels import PlayLabel, register_played_clip
from freshrl.labeling.tables import answers
from freshrl.storage.artifacts import ArtifactSeries

DISCRETE_ENV, CONTINUOUS_ENV = "toy_envs:Rewarded-v0", "toy_envs:ContinuousBandit-v0"
STEP_COUNT, SEGMENTS = 12, [(0, 3), (6, 12)]
PLAY_LABELS = PlayLabel("takeover", 2), PlayLabel("demonstration", 3, 8)


def store_clip(run, segments=()):
    """Step i has the target i % 3, the action 0 (or [i]), and a frame of brightness 20 * i. Returns a `ClipTask`."""
    steps, env = np.arange(STEP_COUNT), run.manifest.env
    vectors = np.eye(5, dtype=np.float32)[steps % 3]
    actions = steps[:, None].astype(np.float32) if env.bounds else np.zeros(STEP_COUNT, np.int16)
    rgb_frames = np.broadcast_to(20 * steps[:, None, None, None], (STEP_COUNT, 20, 30, 3)).astype(np.uint8)
    header = ClipHeader(env=env, earlier_actions=[], segments=segments)
    clip, clip_id = Clip(header, {VECTOR: vectors[:0]}, {VECTOR: vectors}, rgb_frames, actions), uuid4().hex
    run.store.put(object_keys.format_clip_key(clip_id), clip.to_bytes())
    question = Question(step=0, kind="comparison") if segments else Question(step=1, kind="action")
    return ClipTask(id=clip_id, actions=to_action_indices(actions).tolist(), questions=[question], has_sidecar=True)


def enqueue_stored_clips(run, count=1, segments=()):
    run.task_queue.enqueue_clips([store_clip(run, segments) for _ in range(count)])


def lease_new_clip(run, labeler, segments=()):
    """The labeler must have no unfinished task. Returns the clip's id."""
    enqueue_stored_clips(run, segments=segments)
    return run.task_queue.lease_task(labeler).clip


def register_play(run, labeler, task=None, labels=PLAY_LABELS, person_seconds=5):
    task = task or store_clip(run)
    return register_played_clip(run.database, run.manifest, labeler.id, task.id, task.actions, labels, person_seconds)


def add_labels_of_all_types(run, labeler):
    """In order: a corrected action, a range of states, a comparison, a takeover and a demonstration."""
    clip_id = lease_new_clip(run, labeler)
    correction = {"better_vector": [-1 / 3]} if run.manifest.env.bounds else {"better": 1}
    run.submit_answer(labeler, clip_id, 1, "action", "bad", **correction)
    run.submit_answer(labeler, clip_id, 4, "state", "good", last_step=7)
    run.task_queue.finish_task(labeler, clip_id)
    clip_id = lease_new_clip(run, labeler, SEGMENTS)
    run.submit_answer(labeler, clip_id, 0, "comparison", "second")
    run.task_queue.finish_task(labeler, clip_id)
    register_play(run, labeler)


def store_beliefs(run, belief_by_id):
    """Store beliefs for the labels' current revisions, as the FNN trainer would."""
    run.get_published_labels()
    with run.database.read() as connection:
        revision_by_id = dict(connection.execute(sa.select(answers.c.id, answers.c.revision)).all())
    rows = [(label_id, revision_by_id[label_id], belief, 1) for label_id, belief in sorted(belief_by_id.items())]
    beliefs = LabelBeliefs(*map(np.array, zip(*rows, strict=True)))
    ArtifactSeries(run.store, "beliefs", LabelBeliefsHeader).put(1, 1, LabelBeliefsHeader(), beliefs._asdict())


@contextmanager
def open_api_client(run, name="owner", role="person"):
    token = run.labeler_repository.invite_labeler(name, role, has_owner_access=name == "owner")
    with TestClient(create_app(run.context), headers={"Authorization": f"Bearer {token}"}) as client:
        yield client
