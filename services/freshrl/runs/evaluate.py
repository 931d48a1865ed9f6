"""Evaluates one of a run's stored policies."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from freshrl.runs.location import RunLocation, StrPath
from freshrl.storage.evaluation_scores import find_agent_key, save_evaluation_score

if TYPE_CHECKING:
    from freshrl.evaluation.evaluate import Evaluation

DEFAULT_EPISODES = 30


def evaluate_run(
    run_directory: StrPath,
    *,
    policy: Literal["agent", "last", "fnn"] = "agent",
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    sticky: float | None = None,
    max_steps: int | None = None,
    video_path: Path | None = None,
    on_progress: Callable[[str], object] = lambda _: None,
    initialize_worker: Callable[[], object] | None = None,
) -> Evaluation:
    """Run one episode for each seed in `range(seed, seed + episodes)`. `on_progress` receives a status line."""
    location = RunLocation.from_directory(run_directory)
    manifest = location.read_manifest()
    # Imported here so that a wrong directory is reported without the delay of loading torch.
    from freshrl.evaluation.evaluate import evaluate_policy
    from freshrl.inference.policy import Policy

    store = location.open_store()
    agent_key = find_agent_key(store)
    evaluation = evaluate_policy(
        Policy.load(manifest, store, policy),
        range(seed, seed + episodes),
        sticky=sticky,
        max_steps=max_steps,
        video_path=video_path,
        on_progress=lambda ended, total, steps: on_progress(f"{ended} of {total} episodes | {steps:,} steps"),
        initialize_worker=initialize_worker,
    )
    if (policy, episodes, seed, sticky, max_steps) == ("agent", DEFAULT_EPISODES, 0, None, None):
        save_evaluation_score(store, agent_key, evaluation.mean)
    return evaluation


def serialize_evaluation(evaluation: Evaluation, policy: str = "agent") -> dict[str, object]:
    """The fields of `freshrl evaluate --json`."""
    return {"policy": policy} | {name: getattr(evaluation, name) for name in ("mean", "scores", "cut", "has_reward")}
