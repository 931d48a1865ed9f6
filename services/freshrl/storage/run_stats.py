"""A run's counters, its training episodes, and the index of the chunks that they include."""

from typing import TYPE_CHECKING

import sqlalchemy as sa

from freshrl.storage.database import Database, Serial
from freshrl.storage.run_status import RunCounters

if TYPE_CHECKING:  # it imports NumPy, which would slow down `freshrl status`
    from freshrl.contracts.experience import EpisodeSummary

metadata = sa.MetaData()

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("steps", sa.BigInteger, nullable=False, default=0),
    sa.Column("episodes", sa.BigInteger, nullable=False, default=0),
    sa.Column("updates", sa.BigInteger, nullable=False, default=0),
    sa.Column("policy_version", sa.Integer, nullable=False, default=0),
    sa.Column("fnn_version", sa.Integer, nullable=False, default=0),
    sa.Column("seconds", sa.Double, nullable=False, default=0),
)
chunks = sa.Table(
    "chunks",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("key", sa.Text, nullable=False),
    sa.UniqueConstraint("run", "key"),
)
episodes = sa.Table(
    "episodes",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("run_steps", sa.BigInteger, nullable=False),
    sa.Column("score", sa.Double, nullable=False),
    sa.Column("steps", sa.Integer, nullable=False),
    sa.Column("guided", sa.Boolean, nullable=False),
    sa.Index("episodes_by_run", "run", "id"),
)


class RunStatsRepository:
    def __init__(self, database: Database, run_id: str) -> None:
        self._database = database
        self._run_id = run_id
        self._update_statement = runs.update().where(runs.c.run == run_id)

    def insert_run(self) -> None:
        with self._database.write() as connection:
            connection.execute(runs.insert().values(run=self._run_id))

    def exists(self) -> bool:
        with self._database.read() as connection:
            return connection.scalar(sa.select(runs.c.run).where(runs.c.run == self._run_id)) is not None

    def add_chunk(self, key: str, step_count: int, finished_episodes: list[EpisodeSummary]) -> None:
        """Index the chunk and add it to the counters. Does nothing if `key` is already indexed."""
        with self._database.write() as connection:
            insert = self._database.insert(chunks).values(run=self._run_id, key=key).on_conflict_do_nothing()
            if connection.scalar(insert.returning(chunks.c.id)) is None:
                return
            increment = self._update_statement.values(
                steps=runs.c.steps + step_count, episodes=runs.c.episodes + len(finished_episodes)
            )
            total_steps = connection.scalar(increment.returning(runs.c.steps))
            if finished_episodes:
                rows = [
                    {"run": self._run_id, "run_steps": total_steps, **episode.model_dump()}
                    for episode in finished_episodes
                ]
                connection.execute(episodes.insert(), rows)

    def list_chunk_keys(self) -> list[str]:
        """Return the indexed keys, oldest first."""
        with self._database.read() as connection:
            return list(
                connection.scalars(sa.select(chunks.c.key).where(chunks.c.run == self._run_id).order_by(chunks.c.id))
            )

    def remove_chunk(self, key: str) -> None:
        """Call only after deleting the object, so that a redelivered message cannot count the chunk again."""
        with self._database.write() as connection:
            connection.execute(chunks.delete().where(chunks.c.run == self._run_id, chunks.c.key == key))

    def update_counters(self, *, updates: int, policy_version: int, fnn_version: int, elapsed_seconds: float) -> None:
        with self._database.write() as connection:
            connection.execute(
                self._update_statement.values(
                    updates=updates,
                    policy_version=policy_version,
                    fnn_version=fnn_version,
                    seconds=runs.c.seconds + elapsed_seconds,
                )
            )

    def get_counters(self) -> RunCounters:
        with self._database.read() as connection:
            row = connection.execute(runs.select().where(runs.c.run == self._run_id)).one()
        return RunCounters.model_validate(row, from_attributes=True)

    def get_training_curve(self, point_count: int = 60) -> list[tuple[float, float]]:
        """Split the unguided episodes into `point_count` equal buckets. Return (mean run step, mean score) for each."""
        bucket = sa.func.ntile(point_count).over(order_by=episodes.c.id).label("bucket")
        unguided = sa.select(episodes, bucket).where(episodes.c.run == self._run_id, ~episodes.c.guided).subquery()
        means = sa.select(sa.func.avg(unguided.c.run_steps), sa.func.avg(unguided.c.score)).group_by(unguided.c.bucket)
        with self._database.read() as connection:
            return [(float(steps), score) for steps, score in connection.execute(means.order_by(unguided.c.bucket))]
