"""Creates the environment that an `EnvSpec` describes."""

import ale_py
import gymnasium as gym

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.envs import cliff  # noqa: F401 (it registers itself)
from freshrl.envs.actions import adapt_actions
from freshrl.envs.adapter import EnvAdapter
from freshrl.envs.atari import NOOP_FRAMES, AtariWrapper, supports_atari_wrapper
from freshrl.envs.observation_adapter import ObservationAdapter
from freshrl.envs.raw_env import Env, make_raw_env

gym.register_envs(ale_py)
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)

ATARI_ENTRY_POINT = "ale_py.env:AtariEnv"


def is_atari(env_id: str) -> bool:
    return env_id in gym.registry and gym.registry[env_id].entry_point == ATARI_ENTRY_POINT


def make_env(spec: EnvSpec, sticky: float | None = None, noop_frames: range = NOOP_FRAMES) -> Env:
    """One step of the result is one agent step. `sticky` overrides an Atari game's `repeat_action_probability`."""
    if is_atari(spec.env_id):
        options = spec.atari
        emulator_arguments = {
            "frameskip": 1,  # `AtariWrapper` skips frames
            "repeat_action_probability": options.repeat_action_probability if sticky is None else sticky,
            "max_num_frames_per_episode": options.max_num_frames_per_episode,
        }
        emulator = make_raw_env(spec.model_copy(update={"arguments": spec.arguments | emulator_arguments})).unwrapped
        env = wrap_raw_env(emulator, spec, noop_frames)
        return gym.wrappers.TimeLimit(env, options.max_episode_steps) if options.max_episode_steps else env
    if sticky:
        raise FreshError(f"sticky={sticky} requires an Atari environment; got {spec.name}")
    return EnvAdapter(wrap_raw_env(make_raw_env(spec), spec, noop_frames), spec)


def wrap_raw_env(env: Env, spec: EnvSpec, noop_frames: range = NOOP_FRAMES) -> ObservationAdapter:
    if is_atari(spec.env_id) or supports_atari_wrapper(env):
        env = AtariWrapper(env, spec.actions, spec.atari.frameskip, noop_frames)
    return ObservationAdapter(adapt_actions(env, spec), spec)


def find_time_limit(env: Env, spec: EnvSpec) -> int | None:
    """The most steps that an episode of `env` can have, if it declares a limit."""
    # Reads the wrapper, because `env.spec` is a deep copy that fails for some constructor arguments.
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            return env._max_episode_steps
        env = env.env
    return spec.atari.max_num_frames_per_episode // spec.atari.frameskip if is_atari(spec.env_id) else None
