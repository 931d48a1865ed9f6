"""Lets several of Gymnasium's MuJoCo environments render in one process."""

from typing import Any, SupportsFloat

import gymnasium as gym


def has_mujoco_renderer(env: gym.Env[Any, Any]) -> bool:
    return hasattr(env.unwrapped, "mujoco_renderer") and hasattr(env.unwrapped, "model")


def disable_render_effects(env: gym.Env[Any, Any]) -> None:
    """Without a GPU, shadows, reflections and antialiasing take nine tenths of the time of a frame."""
    model = env.unwrapped.model  # type: ignore[attr-defined]
    model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
    model.mat_reflectance[:] = 0


class MujocoContextWrapper(gym.Wrapper[Any, Any, Any, Any]):
    """Makes the environment's own OpenGL context current before each call that may render.

    Gymnasium draws in whichever context is current, so closing one environment turns the others' frames black.
    """

    _is_closed = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._activate_viewer()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._activate_viewer()
        return self.env.step(action)

    def render(self) -> Any:
        self._activate_viewer()
        return self.env.render()

    def close(self) -> None:
        if viewer := self._activate_viewer():
            viewer.con.free()  # the garbage collector would free it in another environment's context
        self.env.close()
        self._is_closed = True

    def _activate_viewer(self) -> Any:
        viewer = None if self._is_closed else getattr(self.unwrapped.mujoco_renderer, "viewer", None)  # type: ignore[attr-defined]
        if viewer:
            viewer.make_context_current()
        return viewer
