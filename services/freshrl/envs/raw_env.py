"""Creates a user's environment, with its `wrappers`, so that it renders without a display."""

import ctypes.util
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from functools import cache, partial
from operator import attrgetter
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import find_highest_version

from freshrl.contracts.env_spec import EnvSpec, WrapperSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.plugins import import_plugin
from freshrl.envs.adapter import call_env
from freshrl.envs.families import find_family
from freshrl.envs.mujoco_rendering import MujocoContextWrapper, disable_render_effects, has_mujoco_renderer

Env = gym.Env[Any, Any]
RENDER_MODE = "rgb_array"


class UnknownEnvError(FreshError):
    """Gymnasium cannot create an environment with this id."""


def make_raw_env(spec: EnvSpec) -> Env:
    _select_headless_renderers()
    return call_env("__init__", spec.timeout_seconds, partial(_create_env, spec))


def find_env_function(env_id: str) -> Callable[..., Any] | None:
    """The function or class that `env_id` names as `module:attribute`, unless the module registers that id."""
    module_name, _, attribute = env_id.partition(":")
    if not all(part.isidentifier() for part in attribute.split(".")):
        return None
    module = importlib.import_module(module_name)
    if attribute in gym.registry or find_highest_version(None, attribute) is not None:
        return None
    function: Callable[..., Any] = attrgetter(attribute)(module)
    return function


def _select_headless_renderers() -> None:
    # Without a driver pygame requires a display. With "dummy", libraries such as highway-env render nothing.
    if os.environ.get("SDL_VIDEODRIVER", "dummy") == "dummy":
        os.environ["SDL_VIDEODRIVER"] = "offscreen"
    os.environ.setdefault("SDL_NO_SIGNAL_HANDLERS", "1")  # SDL's handler would discard SIGTERM
    has_backend = any(map(os.environ.get, ("MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY")))
    if sys.platform == "linux" and not has_backend and (backend := _find_opengl_backend()):
        os.environ["MUJOCO_GL"] = backend


@cache
def _find_opengl_backend() -> str | None:
    libraries = ("EGL", "OSMesa") if importlib.util.find_spec("mujoco") else ()
    return next((name.lower() for name in libraries if ctypes.util.find_library(name)), None)


def _create_env(spec: EnvSpec) -> Env:
    env_id, arguments = spec.env_id, spec.arguments
    try:
        function = find_env_function(env_id)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise UnknownEnvError(f"Cannot import {env_id!r}: {error}") from error
    env = _call_env_function(env_id, function, dict(arguments)) if function else _call_gym_make(env_id, arguments)
    if has_mujoco_renderer(env):
        env = MujocoContextWrapper(env)
        if not spec.image_size:  # observed pixels must equal those of the user's own environment
            disable_render_effects(env)
    for wrapper in spec.wrappers:
        env = _apply_wrapper(env, wrapper)
    return env


def _call_env_function(env_id: str, function: Callable[..., Any], arguments: dict[str, Any]) -> Env:
    try:
        signature = inspect.signature(function)
        max_steps = None if "max_episode_steps" in signature.parameters else arguments.pop("max_episode_steps", None)
        if "render_mode" in signature.parameters:
            arguments["render_mode"] = RENDER_MODE
        signature.bind(**arguments)
    except TypeError as error:
        raise FreshError(f"cannot call {env_id} with arguments={arguments}: {error}") from error
    if not isinstance(env := function(**arguments), gym.Env):
        raise FreshError(f"{env_id} returned {type(env).__name__}; expected one gymnasium.Env")
    if env.unwrapped.render_mode != RENDER_MODE:
        env.unwrapped.render_mode = RENDER_MODE
    return gym.wrappers.TimeLimit(env, max_steps) if max_steps else env


def _call_gym_make(env_id: str, arguments: dict[str, Any]) -> Env:
    _import_family_package(env_id)
    try:
        # Gymnasium's checker rejects some values that `EnvAdapter` converts.
        return gym.make(env_id, **{**arguments, "render_mode": RENDER_MODE, "disable_env_checker": True})
    except gym.error.DependencyNotInstalled as error:
        raise FreshError(f"{env_id} requires a package that is not installed: {error}") from error
    except (gym.error.Error, ImportError, TypeError, ValueError) as error:
        if arguments and isinstance(error, TypeError | ValueError):
            raise FreshError(f"{env_id} rejected arguments={arguments}: {error}") from error
        raise UnknownEnvError(f"Gymnasium cannot create {env_id!r}: {error}") from error


def _import_family_package(env_id: str) -> None:
    """An id such as `module:Hopper-v0` may be the user's own, so its module imports what it needs."""
    if ":" in env_id or not (family := find_family(env_id)).package:
        return
    try:
        importlib.import_module(family.package)
    except ImportError as error:
        raise FreshError(
            f"{env_id} requires the package {family.package}, which cannot be imported ({error}). "
            f"Install it with: {family.install_command}"
        ) from error


def _apply_wrapper(env: Env, wrapper: WrapperSpec) -> Env:
    wrap = import_plugin("wrappers", wrapper.id)
    try:
        wrapped_env = wrap(env, **wrapper.arguments)
    except Exception as error:
        raise FreshError(f"the wrapper {wrapper.id} raised {error!r} with arguments={wrapper.arguments}") from error
    if not isinstance(wrapped_env, gym.Env):
        raise FreshError(f"the wrapper {wrapper.id} returned {type(wrapped_env).__name__}; expected a gymnasium.Env")
    return wrapped_env
