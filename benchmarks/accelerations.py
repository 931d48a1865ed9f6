"""The CPU time of a learner update on Bowling frames with each acceleration disabled, relative to all enabled."""

import argparse
import time
from dataclasses import fields, replace

import numpy as np
import torch

from freshrl.actor.rollout_worker import RolloutWorker
from freshrl.agents.registry import create_agent
from freshrl.agents.trainer import TARGET_BATCH_SIZE, OffPolicyTrainer
from freshrl.contracts.manifest import RunManifest
from freshrl.envs.config_file import load_env_spec
from freshrl.networks.acceleration.accelerator import Accelerator
from freshrl.networks.device import get_device, initialize_process
from freshrl.runs.overrides import build_settings, collect_overrides

ALL_ENABLED = "all enabled"
ACCELERATORS = {ALL_ENABLED: Accelerator()} | {
    f"{field.name}=False": replace(Accelerator(), **{field.name: False}) for field in fields(Accelerator)
}
CHUNK_COUNT, REPLAY_STEPS = 4, 20_000


def measure_update_seconds(preset_name: str | None, seconds: float, warmup_updates: int) -> dict[str, float]:
    """The mean CPU time of an update for each of `ACCELERATORS`. They alternate, so they share the machine's load."""
    env_spec = load_env_spec("bowling")
    overrides = collect_overrides("bowling", preset_name)
    settings = build_settings(env_spec, overrides | {"learner.replay_steps": REPLAY_STEPS, "learner.warmup_steps": 100})
    manifest = RunManifest(run="benchmark", env=env_spec, settings=settings)
    worker = RolloutWorker(manifest, np.random.default_rng(0))
    chunks = [worker.collect_chunk()[0] for _ in range(CHUNK_COUNT)]
    # Targets are computed once in this many updates, so each round includes that cost once.
    updates_per_round = max(1, TARGET_BATCH_SIZE // settings.learner.batch)

    def time_round(trainer: OffPolicyTrainer) -> float:
        start_time = time.process_time()
        for _ in range(updates_per_round):
            trainer.update()
        if get_device().type == "cuda":
            torch.cuda.synchronize()
        return (time.process_time() - start_time) / updates_per_round

    trainers = {}
    for name, accelerator in ACCELERATORS.items():
        torch.manual_seed(0)
        agent = create_agent(manifest.state_spec, settings)
        trainers[name] = trainer = OffPolicyTrainer(agent, np.random.default_rng(0), accelerator=accelerator)
        for index, chunk in enumerate(chunks):
            trainer.add_chunk(str(index), chunk)
        while trainer.update_count < warmup_updates:
            time_round(trainer)

    rounds: list[list[float]] = []
    end_time = time.process_time() + seconds
    while not rounds or time.process_time() < end_time:
        rounds.append([time_round(trainer) for trainer in trainers.values()])
    return dict(zip(trainers, np.mean(rounds, axis=0).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="CPU seconds measured for each preset")
    parser.add_argument(
        "--warmup-updates", type=int, default=1200, help="lazy Adam skips only rows that were long idle"
    )
    parser.add_argument("--gpu", action="store_true", help="use CUDA, without which cuda_graph has no effect")
    args = parser.parse_args()
    initialize_process(threads=1, seed=[0], gpu=args.gpu)
    print(f"device={get_device()}, compute_dtype={Accelerator().compute_dtype}")
    for preset_name in None, "paper":
        update_seconds = measure_update_seconds(preset_name, args.seconds, args.warmup_updates)
        for name, seconds in update_seconds.items():
            ratio = seconds / update_seconds[ALL_ENABLED]
            print(f"{preset_name or 'default':8} {name:20} {1000 * seconds:7.2f} ms {ratio:5.2f}x", flush=True)


if __name__ == "__main__":
    main()
