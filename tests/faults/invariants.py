"""Checks a run's stored state against what a `LocalCluster` recorded."""

from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from faults.cluster import read_metrics
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader
from freshrl.contracts.experience import Chunk
from freshrl.labeling.tables import answers, labelers
from freshrl.storage.artifacts import ArtifactSeries
from freshrl.storage.run_stats import RunStatsRepository


class SegmentSummary(NamedTuple):
    start_step: int
    step_count: int
    first_frame_hash: int
    last_frame_hash: int


class InvariantChecker:
    def __init__(self, cluster):
        self._cluster = cluster
        self._segments_by_episode = {}
        self.violations = []

    def check_stored_objects(self):
        """Call between faults, so that each chunk is read before it is corrupted or pruned."""
        self._cluster.retry_until_available(self._check_new_chunks)
        self._cluster.retry_until_available(self._check_weights)

    def stop_and_check(self):
        """Stop the cluster, check every invariant, and return all violations."""
        cluster = self._cluster
        cluster.stop_teachers()
        self.check_stored_objects()
        label_count = self._check_labels()
        if "learner" in cluster.services:
            self._check_training_data(label_count)
        for name, (exit_code, seconds) in cluster.stop().items():
            self._expect(
                exit_code == 0 and seconds < 10, f"{name} exited with {exit_code}, {seconds:.1f} s after SIGTERM"
            )
        self.check_stored_objects()
        counted_steps, chunk_steps = cluster.location.get_status().steps, sum(cluster.verified_chunk_steps.values())
        self._expect(counted_steps == chunk_steps, f"status.steps is {counted_steps}, but chunks contain {chunk_steps}")
        self._check_episode_continuity()
        return self.violations + [f"{name} crashed" for name in cluster.crashed_services]

    def _expect(self, condition, violation):
        if not condition:
            self.violations.append(violation)

    def _check_labels(self):
        """Return the number of stored answers other than "not sure"."""
        cluster, columns = self._cluster, answers.c["clip", "step", "kind", "verdict", "last_step"]
        with cluster.database.read() as connection:
            rows = connection.execute(
                sa.select(labelers.c.name, *columns).join(labelers).where(answers.c.run == cluster.manifest.run)
            ).all()
        stored_answers = {tuple(row[:4]): (row.verdict, row.last_step) for row in rows}
        sent_keys = set().union(*(teacher.sent_answer_keys for teacher in cluster.teachers))
        lost_answers = cluster.get_acknowledged_answers().items() - stored_answers.items()
        label_count = sum(row.verdict != "unsure" for row in rows)
        status = cluster.location.get_status()
        self._expect(not lost_answers, f"{len(lost_answers)} acknowledged labels are lost")
        self._expect(len(stored_answers) == len(rows), f"{len(rows) - len(stored_answers)} labels are duplicated")
        self._expect(stored_answers.keys() <= sent_keys, "some stored labels were never sent")
        self._expect(status.labels == label_count, f"status.labels is {status.labels}, expected {label_count}")
        return label_count

    def _check_training_data(self, label_count):
        cluster = self._cluster
        trainer_port, learner_port = (cluster.services[name].monitor_port for name in ("fnn-trainer", "learner"))
        with suppress(AssertionError):  # a timeout is reported as the violation below
            cluster.wait_until(lambda: read_metrics(trainer_port).get("freshrl_fnn_labels") == label_count)
        header = ArtifactSeries(cluster.store, "fnn", FnnHeader).read_latest().header
        self._expect(
            header.label_count == label_count,
            f"the FNN header is {header}, expected {label_count} labels",
        )
        replay_steps = read_metrics(learner_port)["freshrl_learner_replay_steps"]
        total_steps = cluster.location.get_status().steps
        self._expect(replay_steps <= total_steps, f"replay has {replay_steps} steps, expected at most {total_steps}")

    def _check_episode_continuity(self):
        for episode_id, segments in self._segments_by_episode.items():
            for previous, current in pairwise(sorted(segments)):
                end_step = previous.start_step + previous.step_count
                self._expect(end_step <= current.start_step, f"steps of episode {episode_id} are stored twice")
                self._expect(
                    end_step < current.start_step or previous.last_frame_hash == current.first_frame_hash,
                    f"frames of episode {episode_id} are discontinuous at step {end_step}",
                )

    def _check_new_chunks(self):
        cluster = self._cluster
        for key in RunStatsRepository(cluster.database, cluster.manifest.run).list_chunk_keys():
            if key in cluster.verified_chunk_steps:
                continue
            chunk = Chunk.from_bytes(cluster.store.get(key))
            rows = np.flatnonzero(chunk.is_transition)
            cluster.verified_chunk_steps[key] = len(rows)
            is_consistent = (chunk.past_actions[rows + 1, -1] == chunk.action[rows]).all()
            self._expect(is_consistent, f"past_actions does not match action in {key}")
            bounds = np.flatnonzero(np.diff(np.r_[False, chunk.is_transition])).reshape(-1, 2).tolist()
            for origin, (start, stop) in zip(chunk.header.origins, bounds, strict=True):
                frame_hashes = (
                    hash(tuple(frames[row].tobytes() for frames in chunk.frames.values())) for row in (start, stop)
                )
                segment = SegmentSummary(origin.first_step, stop - start, *frame_hashes)
                self._segments_by_episode.setdefault(origin.episode, []).append(segment)

    def _check_weights(self):
        for series, header_type in ("policy", PolicyHeader), ("best", PolicyHeader), ("fnn", FnnHeader):
            if artifact := ArtifactSeries(self._cluster.store, series, header_type).read_latest():
                is_finite = all(np.isfinite(array).all() for array in artifact.arrays.values())
                self._expect(is_finite, f"{artifact.key} contains non-finite weights")
