"""The strategies that `labeling.strategy` can name. Importing this module does not import torch."""

from typing import TYPE_CHECKING, NamedTuple

from freshrl.contracts.plugins import import_plugin

if TYPE_CHECKING:
    from freshrl.fnn_trainer.query_strategies.base import QueryStrategy

SETTING = "labeling.strategy"


class StrategyEntry(NamedTuple):
    import_path: str
    requires_random_phase: bool = False
    """Actors must act randomly until the first FNN exists, so a new run gets `learner.wait_for_fnn`."""


QUERY_STRATEGIES = {
    "doubt": StrategyEntry("freshrl.fnn_trainer.query_strategies.uncertainty:UncertaintySampling"),
    "rounds": StrategyEntry(
        "freshrl.fnn_trainer.query_strategies.trajectory:TrajectorySampling", requires_random_phase=True
    ),
}


def get_strategy_entry(name: str) -> StrategyEntry:
    """Raises `FreshError` if `name` is neither built in nor importable."""
    if name in QUERY_STRATEGIES:
        return QUERY_STRATEGIES[name]
    import_plugin(SETTING, name, QUERY_STRATEGIES)
    return StrategyEntry(name)


def load_query_strategy(name: str) -> type[QueryStrategy]:
    strategy: type[QueryStrategy] = import_plugin(SETTING, get_strategy_entry(name).import_path)
    return strategy
