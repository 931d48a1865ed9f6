"""Reads, evaluates and exports a run. PyTorch is imported only by the methods that need it."""

from __future__ import annotations  # so that `inspect.signature` works without the names of TYPE_CHECKING

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from freshrl import inline
from freshrl.api.arguments import ENCODER_SETTING, EnvSource, Implementation, NameResolver
from freshrl.api.display import create_display
from freshrl.api.functions import create_payload
from freshrl.api.worker import initialize_worker, start_worker, validate_env_function
from freshrl.contracts.config_files import validate_model
from freshrl.contracts.errors import FreshError
from freshrl.runs.evaluate import evaluate_run
from freshrl.runs.location import RunLocation, StrPath
from freshrl.runtime.launch_options import LaunchCallbacks
from freshrl.storage.run_status import RunStatus

if TYPE_CHECKING:
    from freshrl.evaluation.evaluate import Evaluation
    from freshrl.inference.feedback_model import FeedbackModel
    from freshrl.inference.policy import Policy, PolicyName


class _EvaluationArguments(BaseModel):
    episodes: PositiveInt
    seed: NonNegativeInt
    sticky: Annotated[float, Field(ge=0, le=1)] | None = None
    max_steps: PositiveInt | None = None
    video_path: Path | None = None


class Run:
    """A stored run, which may still be training. It holds no connection or process, so it needs no closing."""

    def __init__(self, location: RunLocation, functions: inline.Functions, *, was_interrupted: bool = False) -> None:
        self._location, self._functions = location, functions
        self.was_interrupted = was_interrupted
        """True if Ctrl-C ended the call of `freshrl.train` that returned this object."""

    def __repr__(self) -> str:
        return f"Run({str(self.run_directory)!r})"

    def __fspath__(self) -> str:
        return str(self.run_directory)

    @property
    def run_directory(self) -> Path:
        return self._location.run_directory

    def get_status(self) -> RunStatus:
        """The fields of `freshrl status`."""
        return self._location.get_status()

    def get_settings(self) -> dict[str, Any]:
        """All settings, in the nested form that `freshrl.train` accepts."""
        return self._location.read_manifest().settings.model_dump()

    def get_labels(self, *, include_rejected: bool = False) -> list[dict[str, Any]]:
        """One dict for each answer, with the columns of `freshrl labels export`."""
        from freshrl.runs.labels import export_run_labels

        with tempfile.TemporaryDirectory() as temporary_directory:
            path = Path(temporary_directory, "labels.jsonl")
            export_run_labels(self.run_directory, path, include_rejected=include_rejected)
            return [json.loads(line) for line in path.read_bytes().splitlines()]

    def load_policy(self, which: PolicyName = "agent") -> Policy:
        """The best policy (`agent`), the last policy, or the feedback network. The environment is not needed."""
        from freshrl.inference.policy import Policy

        with inline.bind_functions(self._functions):
            return Policy.load(self._location.read_manifest(), self._location.open_store(), which)

    def load_fnn(self) -> FeedbackModel:
        """The latest feedback network. Its `predict` returns probabilities."""
        from freshrl.inference.feedback_model import FeedbackModel

        with inline.bind_functions(self._functions):
            return FeedbackModel.load(self._location.read_manifest(), self._location.open_store())

    def shape_rewards(self, env: Any, weight: float = 1) -> Any:
        """Wrap a `gym.Env` or a `VectorEnv`, so that its reward includes `weight` times the feedback reward."""
        from freshrl.inference.reward_wrapper import add_feedback_reward

        return add_feedback_reward(env, self.load_fnn(), self.run_directory, weight)

    def export(self, path: StrPath, which: PolicyName = "agent") -> Path:
        """Write a policy as ONNX, with its preprocessing, and return the file's path."""
        from freshrl.inference.onnx_export import export_onnx

        with inline.bind_functions(self._functions):  # the export builds the networks again
            export_onnx(self.load_policy(which), output_path := Path(path).expanduser())
        return output_path

    def evaluate(
        self,
        episodes: int = 30,
        *,
        policy: PolicyName = "agent",
        seed: int = 0,
        sticky: float | None = None,
        max_steps: int | None = None,
        video_path: StrPath | None = None,
        env: EnvSource | None = None,
        progress: bool = False,
    ) -> Evaluation:
        """Run one episode for each seed from `seed`, without exploration. `env` is as for `freshrl.open_run`."""
        arguments = validate_model(
            _EvaluationArguments,
            episodes=episodes,
            seed=seed,
            sticky=sticky,
            max_steps=max_steps,
            video_path=video_path,
        )
        functions = {**self._functions, **_resolve_functions(self._location, env, None)}
        manifest = self._location.read_manifest()
        inline.require_functions([manifest.env.env_id, manifest.settings.view.encoder], functions)
        payload = create_payload(functions)
        evaluate = partial(_evaluate_in_worker, self.run_directory, payload, policy=policy, **dict(arguments))
        with start_worker(evaluate, payload) as worker:
            return worker.wait_for_result(create_display(progress=progress))


def open_run(run_directory: StrPath, *, env: EnvSource | None = None, encoder: Implementation | None = None) -> Run:
    """`env` and `encoder` are the functions that `freshrl.train` received. A run stores only their import paths."""
    location = RunLocation.from_directory(run_directory)
    return Run(location, _resolve_functions(location, env, encoder))


def load_policy(run: StrPath, which: PolicyName = "agent") -> Policy:
    """Load a run's best policy (`agent`), its last policy, or its feedback network. No service is needed."""
    return (run if isinstance(run, Run) else open_run(run)).load_policy(which)


def shape_rewards(env: Any, run: StrPath, weight: float = 1) -> Any:
    """Wrap `env` so that its reward includes `weight` times the run's feedback reward, for use with any RL library."""
    return (run if isinstance(run, Run) else open_run(run)).shape_rewards(env, weight)


def _resolve_functions(
    location: RunLocation, env: EnvSource | None, encoder: Implementation | None
) -> inline.Functions:
    """Raises `FreshError` for an argument that the run would ignore."""
    manifest = location.read_manifest()
    resolver = NameResolver(manifest)
    if env is not None:
        name = resolver.resolve_env(env)
        is_stored_file = name.lower().endswith(".toml") and manifest.env.env_id != inline.ENV
        if name not in (manifest.env.name, manifest.env.env_id) and not is_stored_file:
            raise FreshError(f"{location.run_directory} holds a run of {manifest.env.name}, not env={env!r}")
    stored_encoder = manifest.settings.view.encoder
    if encoder and resolver.resolve_settings({ENCODER_SETTING: encoder})[ENCODER_SETTING] != stored_encoder:
        raise FreshError(f"{location.run_directory} has {ENCODER_SETTING}={stored_encoder!r}, not encoder={encoder!r}")
    return resolver.functions


def _evaluate_in_worker(
    run_directory: Path, payload: inline.Payload, *, callbacks: LaunchCallbacks, **arguments: Any
) -> Evaluation:
    validate_env_function(run_directory)
    with callbacks.open_status_line() as update_status_line:
        return evaluate_run(
            run_directory,
            on_progress=update_status_line,
            initialize_worker=partial(initialize_worker, payload),
            **arguments,
        )
