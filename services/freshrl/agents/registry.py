"""The algorithms that `learner.algorithm` can name. Importing this module does not import torch."""

from typing import TYPE_CHECKING, Any, NamedTuple

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.plugins import import_plugin
from freshrl.contracts.settings import Settings
from freshrl.contracts.state_spec import StateSpec

if TYPE_CHECKING:
    from freshrl.agents.base import Agent

SETTING = "learner.algorithm"


class AgentEntry(NamedTuple):
    import_path: str
    is_continuous: bool


AGENTS = {
    "advised_dqn": AgentEntry("freshrl.agents.advised_dqn:AdvisedDqnAgent", is_continuous=False),
    "advised_td3": AgentEntry("freshrl.agents.advised_td3:AdvisedTd3Agent", is_continuous=True),
    "dqn": AgentEntry("freshrl.agents.dqn:DqnAgent", is_continuous=False),
    "ddpg": AgentEntry("freshrl.agents.ddpg:DdpgAgent", is_continuous=True),
}


def is_continuous_algorithm(algorithm: str) -> bool:
    entry = AGENTS.get(algorithm) or import_plugin(SETTING, algorithm, AGENTS)
    if (is_continuous := getattr(entry, "is_continuous", None)) is None:
        raise FreshError(f"{SETTING}={algorithm!r} is not a subclass of freshrl.agents.base.Agent with is_continuous")
    return bool(is_continuous)


def validate_algorithm(algorithm: str, env: EnvSpec) -> None:
    """Raises `FreshError` if `algorithm` cannot be imported, or does not support the actions of `env`."""
    if (is_continuous := is_continuous_algorithm(algorithm)) != bool(env.bounds):
        expected = "continuous" if is_continuous else "discrete"
        raise FreshError(f"{SETTING}={algorithm!r} requires {expected} actions, which {env.name} does not have")


def create_agent(spec: StateSpec, settings: Settings) -> Agent[Any]:
    algorithm = settings.learner.algorithm
    validate_algorithm(algorithm, spec.env)
    import_path = AGENTS[algorithm].import_path if algorithm in AGENTS else algorithm
    agent: Agent[Any] = import_plugin(SETTING, import_path)(spec, settings)
    return agent
