"""The labeling service's tables. A change here requires a migration in `freshrl.storage.migrations`."""

import secrets
from typing import Any

import sqlalchemy as sa

from freshrl.storage.database import Serial

metadata = sa.MetaData()


def _define_number_column(name: str, column_type: type[sa.Integer | sa.Double[float]] = sa.Integer) -> sa.Column[Any]:
    return sa.Column(name, column_type, nullable=False, server_default="0")


def _define_flag_column(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false())


labelers = sa.Table(
    "labelers",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("labels", sa.Integer, nullable=False, default=0),  # current answers other than unsure
    sa.Column("unsure", sa.Integer, nullable=False, default=0),
    _define_number_column("answered"),  # current answers to asked questions, gold included; counted by quota and budget
    sa.Column("quota", sa.Integer),
    sa.Column("standing", sa.Text, nullable=False, server_default="qualifying"),  # the status: see `labeler_status`
    sa.Column("weight", sa.Double, nullable=False, server_default="1"),
    sa.Column("reliability", sa.Double),  # the Dawid-Skene accuracy
    sa.Column("agreement", sa.Double),
    _define_number_column("clips_before_check"),  # clips until the next gold task
    _define_number_column("gold_asked"),
    _define_number_column("gold_right"),
    _define_number_column("forgiven_at", sa.Double),  # gold tasks before this time no longer count
    _define_number_column("seen_at", sa.Double),  # the time of the latest answer
    _define_number_column("seconds", sa.Double),  # see `person_time`
    sa.Column("comment", sa.Text),  # the latest comment
    sa.Column("entrance", sa.Text),  # the token hash of the sign-up link
    sa.Column("visit", sa.JSON),  # the URL parameters of the sign-up
    sa.Column("consented_at", sa.Double),
    # Exported instead of a platform id.
    sa.Column("pseudonym", sa.Text, default=lambda: f"participant-{secrets.token_hex(8)}"),
    sa.Column("erased_at", sa.Double),
    sa.UniqueConstraint("run", "name", "role"),
)
credentials = sa.Table(
    "credentials",
    metadata,
    sa.Column("token_sha256", sa.Text, primary_key=True),
    sa.Column("labeler", Serial, sa.ForeignKey("labelers.id"), nullable=False),
    _define_flag_column("manages"),  # the token grants access to the owner's page and API
    _define_flag_column("is_run_link"),  # `freshrl run` keeps the token in the run directory, and reuses it
    sa.Column("created_at", sa.Double),  # NULL for links from before schema 0003
    sa.Column("revoked_at", sa.Double),
)
# Sign-up links.
entrances = sa.Table(
    "entrances",
    metadata,
    sa.Column("token_sha256", sa.Text, primary_key=True),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("terms", sa.JSON, nullable=False),  # a `SignupConfig`
    sa.Column("created_at", sa.Double),
    sa.Column("revoked_at", sa.Double),
    sa.Column("token_salt", sa.Text),  # see `signup_links`; NULL for links from before schema 0006
    _define_flag_column("is_closed"),
)
submissions = sa.Table(
    "submissions",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("labeler", Serial, sa.ForeignKey("labelers.id"), nullable=False),
    sa.Column("link_hash", sa.Text, sa.ForeignKey("entrances.token_sha256"), nullable=False),
    sa.Column("parameters", sa.JSON, nullable=False),  # the URL parameters of the sign-up
    sa.Column("consented_at", sa.Double, nullable=False),
    sa.Column("initial_answer_count", sa.Integer, nullable=False),  # `labelers.answered` at consent
    sa.Column("outcome", sa.Text),  # the exit that the participant was shown, or the final state
    sa.Column("code", sa.Text),  # the code that the participant was shown
    sa.Column("final_answer_count", sa.Integer),  # NULL until the labeler starts another submission
    sa.Column("final_seconds", sa.Double),
    sa.Index("submissions_by_labeler", "labeler"),
)
budgets = sa.Table(
    "budgets",
    metadata,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("total", sa.Integer, nullable=False),
    sa.Column("spent", sa.Integer, nullable=False),
)
clips = sa.Table(
    "clips",
    metadata,
    sa.Column("number", Serial, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("actions", sa.JSON, nullable=False),
    sa.Column("questions", sa.JSON, nullable=False),
    sa.Column("question_count", sa.Integer, nullable=False),
    sa.Column("has_sidecar", sa.Boolean, nullable=False),  # its privileged state is stored
    sa.Column("finished", sa.Boolean, nullable=False, default=False),
    sa.Column("holder", Serial, sa.ForeignKey("labelers.id")),  # the lease holder
    sa.Column("leased_until", sa.Double, nullable=False, default=0),
    _define_number_column("opinions"),  # the number of labelers who have finished it
    sa.Column("details", sa.JSON),  # a `ClipDetails`, if the task had one
    sa.Index("clips_by_state", "run", "finished", "number"),
)
# One row per task: a clip that was assigned to a labeler. It outlives the lease, so late answers are accepted.
viewings = sa.Table(
    "viewings",
    metadata,
    sa.Column("clip", sa.Text, sa.ForeignKey("clips.id"), primary_key=True),
    sa.Column("labeler", Serial, sa.ForeignKey("labelers.id"), primary_key=True),
    _define_flag_column("finished"),
    _define_flag_column("checking"),  # it is a gold task
    _define_flag_column("interrupted"),  # its unanswered gold questions are not graded
    _define_number_column("begun_at", sa.Double),
    sa.Index("viewings_by_labeler", "labeler", "finished"),
)
answers = sa.Table(
    "answers",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("run", sa.Text, nullable=False),
    sa.Column("clip", sa.Text, sa.ForeignKey("clips.id"), nullable=False),
    sa.Column("labeler", Serial, sa.ForeignKey("labelers.id"), nullable=False),
    sa.Column("step", sa.Integer, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("verdict", sa.Text, nullable=False),
    sa.Column("mask", sa.JSON, nullable=False),
    sa.Column("withdrawn", sa.Boolean, nullable=False),
    sa.Column("answered_at", sa.Double, nullable=False),
    sa.Column("revision", sa.Integer),  # NULL until the answer's latest change is in a revision
    sa.Column("better", sa.Integer),  # the index of the action that should have been taken
    sa.Column("better_vector", sa.JSON(none_as_null=True)),  # the same for a continuous action
    sa.Column("last_step", sa.Integer),  # the end of a range of steps, inclusive
    sa.Column("comment", sa.Text),
    sa.Column("original_verdict", sa.Text),  # the labeler's own verdict, if the owner has edited the answer
    _define_flag_column("gold"),  # an answer of the owner, against which other labelers are graded
    _define_flag_column("checking"),  # an answer to a gold task, which the FNN is not trained on
    sa.Column("history", sa.JSON),  # earlier values of the answer, which an import must not restore
    sa.UniqueConstraint("clip", "labeler", "step", "kind"),
    sa.Index("answers_by_labeler", "labeler"),
    sa.Index("answers_by_gold", "run", "gold"),
    sa.Index("answers_by_revision", "run", "revision"),
)
# One row per run: the latest revision's number, and its body until that is known to be published.
outboxes = sa.Table(
    "outboxes",
    metadata,
    sa.Column("run", sa.Text, primary_key=True),
    sa.Column("revision", sa.Integer, nullable=False),
    sa.Column("unsent", sa.Text),
    _define_number_column("weighed_at", sa.Double),  # the time of the latest update of the labeler weights
)
