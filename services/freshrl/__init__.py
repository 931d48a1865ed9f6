"""Teach a reinforcement-learning agent by marking what it does as good or bad."""

import importlib
from typing import TYPE_CHECKING, Any

from freshrl.contracts.errors import FreshError
from freshrl.contracts.teacher import Opinion

if TYPE_CHECKING:
    from freshrl.api.run import Run, load_policy, open_run, shape_rewards
    from freshrl.api.training import train

__all__ = ["FreshError", "Opinion", "Run", "load_policy", "open_run", "shape_rewards", "train"]


def __getattr__(name: str) -> Any:
    """Imports the API on first use, because every command and service imports this package."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("freshrl.api.training" if name == "train" else "freshrl.api.run"), name)


def __dir__() -> list[str]:
    return __all__
