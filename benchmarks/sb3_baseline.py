"""Stable-Baselines3's DQN: the Nature network, batch 32, 8 samples per step.

python benchmarks/sb3_baseline.py ENV_ID ENVS

For each line of input it trains for that many seconds, and prints its steps per second.
"""

import sys
import time

import ale_py
import gymnasium
import joblib
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

STEPS_PER_UPDATE = 4


def create_warmed_up_model(env_id: str, env_count: int) -> DQN:
    gymnasium.register_envs(ale_py)
    torch.set_flush_denormal(True)
    torch.set_num_threads(min(4, joblib.cpu_count()))
    env = make_atari_env(env_id, env_count, seed=0, env_kwargs={"frameskip": 1, "repeat_action_probability": 0})
    model = DQN(
        "CnnPolicy",
        VecFrameStack(env, 4),
        buffer_size=50_000,
        learning_starts=500,
        batch_size=32,
        train_freq=max(1, STEPS_PER_UPDATE // env_count),
        gradient_steps=max(1, env_count // STEPS_PER_UPDATE),
        target_update_interval=10_000,
        exploration_initial_eps=0.1,
        exploration_final_eps=0.1,
        policy_kwargs={"optimizer_kwargs": {"fused": True}},
    )
    return model.learn(600)


def measure_steps_per_second(model: DQN, duration_seconds: float) -> float:
    start_time, initial_steps = time.monotonic(), model.num_timesteps
    model.learn(10**9, callback=lambda *_: time.monotonic() < start_time + duration_seconds, reset_num_timesteps=False)
    return (model.num_timesteps - initial_steps) / (time.monotonic() - start_time)


if __name__ == "__main__":
    baseline = create_warmed_up_model(sys.argv[1], int(sys.argv[2]))
    print("ready", flush=True)
    for line in sys.stdin:
        print(measure_steps_per_second(baseline, float(line)), flush=True)
