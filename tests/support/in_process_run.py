"""Runs the real services in the test process, where the test steps them explicitly."""

import threading
from contextlib import contextmanager
from functools import cached_property
from uuid import uuid4

import httpx
import numpy as np

from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.actor.service import ActorService
from freshrl.contracts import object_keys
from freshrl.contracts.array_dict import VECTOR
from freshrl.contracts.experience import Chunk, Clip
from freshrl.contracts.labeler_api import Answer, format_link
from freshrl.contracts.labels import LabelRevision
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.messages import ClipTask, Question
from freshrl.envs.config_file import load_env_spec
from freshrl.fnn_trainer.service import FnnTrainerService
from freshrl.labeling.context import LabelingContext
from freshrl.labeling.outbox import Outbox
from freshrl.labeling.service import LabelingService
from freshrl.labeling.tables import entrances
from freshrl.labeling.tokens import generate_token, hash_token
from freshrl.learner.service import LearnerService
from freshrl.messaging.client import TypedBusClient
from freshrl.messaging.service import ServiceContext
from freshrl.runs import overrides
from freshrl.runtime.bootstrap import create_listener
from freshrl.storage.run_stats import RunStatsRepository
from polling import wait_until

SMALL_SETTINGS = {
    "actor__envs": 4,
    "actor__chunk_steps": 32,
    "learner__warmup_steps": 100,
    "learner__replay_steps": 4000,
}
DQN_SETTINGS = {
    "actor__guided_share": 0.5,
    "actor__search": True,
    "learner__algorithm": "dqn",
    "learner__batch": 64,
    "learner__samples_per_step": 4,
    "learner__discount": 0.99,
    "learner__n_step": 5,
    "learner__target_period": 200,
    "learner__imitation": 1,
    "shaping__beta_a": 0.45,
    "shaping__game_reward": "sqrt",
}
"""For tests of the agents that learn the shaped reward. Their hand-worked values assume these settings."""


def make_manifest(env_name="toy_envs:ContextualBandit-v0", **settings):
    """Build a manifest. In the keys of `settings`, `__` replaces the dot."""
    values = {name.replace("__", "."): value for name, value in (SMALL_SETTINGS | settings).items()}
    env_spec = load_env_spec(env_name)
    return RunManifest(run="test", env=env_spec, settings=overrides.build_settings(env_spec, values))


class InProcessRun:
    def __init__(self, run_location, env_name, settings, rng):
        """Opens the run at `run_location` if `env_name` is None."""
        template = env_name and make_manifest(env_name, **settings)
        self.location, self.rng = run_location, rng
        self.manifest = (
            run_location.create(template.env, template.settings) if template else run_location.read_manifest()
        )
        self.store, self.database, self.buses = run_location.open_store(), run_location.open_database(), []
        self.run_stats, self.bus_client = (
            RunStatsRepository(self.database, self.manifest.run),
            self.create_service_context().bus_client,
        )
        self.context = LabelingContext(self.manifest, self.store, self.database)
        self.labeler_repository, self.task_queue, self.moderation = (
            self.context.labeler_repository,
            self.context.task_queue,
            self.context.moderation,
        )

    def create_service_context(self):
        self.buses.append(self.location.open_bus(self.manifest.run))
        return ServiceContext(self.manifest, TypedBusClient(self.buses[-1]), self.store)

    @cached_property
    def actor(self):
        return ActorService(self.create_service_context(), self.rng)

    @cached_property
    def learner(self):
        return LearnerService(self.create_service_context(), self.run_stats, 1, self.rng)

    @cached_property
    def trainer(self):
        return FnnTrainerService(self.create_service_context(), 1, self.rng)

    @cached_property
    def labeling(self):
        return LabelingService(self.create_service_context(), self.database)

    def step_services(self, *services, until):
        def step_and_check():
            for service in services:
                service.step()
            return until()

        return wait_until(step_and_check)

    def fill_queue(self):
        self.step_services(
            self.labeling,
            self.trainer,
            self.actor,
            until=lambda: self.task_queue.get_queue_depth(for_teacher=False).question_count,
        )

    def store_random_chunks(self, chunk_count):
        """Store `chunk_count` random chunks without notifying the learner. Return their keys."""
        chunks_by_key = {
            object_keys.generate_key("chunks"): chunk
            for chunk in collect_random_chunks(self.manifest, chunk_count, self.rng)
        }
        for key, chunk in chunks_by_key.items():
            self.store.put(key, chunk.to_bytes())
        return list(chunks_by_key)

    def read_chunk(self, key):
        return Chunk.from_bytes(self.store.get(key))

    def read_clip(self, clip_id):
        return Clip.from_bytes(self.store.get(object_keys.format_clip_key(clip_id)))

    def create_labeler(self, name="owner", role="person"):
        return self.labeler_repository.authenticate_token(self.labeler_repository.invite_labeler(name, role))

    def submit_answer(self, labeler, clip, step, kind, verdict, **answer_fields):
        """Submit `verdict`, or withdraw the answer if it is None."""
        return self.context.answer_repository.set_answer(
            labeler, clip, step, kind, verdict and Answer(verdict=verdict, **answer_fields)
        )

    def enqueue_placeholder_clips(self, count, questions=((1, "action"), (2, "state")), has_sidecar=False):
        """Enqueue clips that have no frames, and return their ids."""
        clip_questions = [Question(step=step, kind=kind) for step, kind in questions]
        clip_tasks = [
            ClipTask(
                id=self.rng.bytes(4).hex() + uuid4().hex[8:],
                actions=[0, 1, 2],
                questions=clip_questions,
                has_sidecar=has_sidecar,
            )
            for _ in range(count)
        ]
        self.task_queue.enqueue_clips(clip_tasks * 2)  # simulates a redelivered message
        return [clip_task.id for clip_task in clip_tasks]

    def get_published_labels(self):
        """Return the label set as a trainer would see it: the latest revision of each label."""
        outbox = Outbox(self.database, self.create_service_context())
        for _ in range(3):
            outbox.flush()
        revisions = (LabelRevision.model_validate_json(self.store.get(key)) for key in self.store.list_keys("labels"))
        latest_labels = {label.id: label for revision in revisions for label in revision.labels}
        return [latest_labels[label_id] for label_id in sorted(latest_labels)]

    def label_queue_correctly(self, labeler):
        """Answer every queued question about `ContextualBanditEnv` correctly."""
        while task := self.task_queue.lease_task(labeler):
            targets = self.read_clip(task.clip).observations[VECTOR][:, :3]
            for question in task.questions:
                is_good = np.argmax(targets[question.step]) == task.actions[question.step] or question.kind == "state"
                self.submit_answer(labeler, task.clip, question.step, question.kind, "good" if is_good else "bad")
            self.task_queue.finish_task(labeler, task.clip)

    @contextmanager
    def serve_labeling(self, port=0):
        """Serve the labeling API on a loopback socket, and yield its base URL."""
        stop_event, listener = threading.Event(), create_listener("127.0.0.1", port)
        base_url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(
            target=LabelingService(self.create_service_context(), self.database).serve, args=(listener, stop_event)
        )
        thread.start()
        try:
            assert httpx.get(f"{base_url}/healthz", timeout=30).status_code == 200
            yield base_url
        finally:
            stop_event.set()
            thread.join()
            listener.close()

    def create_link(self, base_url, name="owner", role="person"):
        return format_link(base_url, self.labeler_repository.invite_labeler(name, role))

    def create_gold(self):
        """Create 20 gold questions from simulated answers of the owner, on clips without frames."""
        owner = self.create_labeler()
        self.enqueue_placeholder_clips(10, [(1, "action"), (2, "action")])
        while task := self.task_queue.lease_task(owner):
            for index, question in enumerate(task.questions):
                self.submit_answer(owner, task.clip, question.step, question.kind, "bad" if index % 2 else "good")
            self.task_queue.finish_task(owner, task.clip)
        self.moderation.make_gold(20)

    def insert_legacy_crowd_link(self, signup_config):
        """Store a crowd link as schema 0002 did, which required no gold. Return its token."""
        token = generate_token()
        with self.database.write() as connection:
            connection.execute(
                entrances.insert().values(
                    token_sha256=hash_token(token), run=self.manifest.run, terms=signup_config.model_dump()
                )
            )
        return token

    def close(self):
        for bus in self.buses:
            bus.close()
        self.database.close()


def collect_random_chunks(manifest, count, rng):
    """Collect chunks with the real `RolloutWorker` and no policy, without storing them."""
    worker = RolloutWorker(manifest, rng)
    return [worker.collect_chunk()[0] for _ in range(count)]
