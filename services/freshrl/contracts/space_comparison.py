"""Decides whether the labels and weights from one environment keep their meaning in another."""

from collections.abc import Sequence

from freshrl.contracts.env_spec import EnvSpec

SPACE_FIELDS = "observation", "observation_shapes", "categories", "bounds"
"""Not `vector_offsets`, which is measured from one observation, and so can differ between runs of one environment."""


def find_space_difference(source: EnvSpec, target: EnvSpec) -> str | None:
    """The first difference, as `FIELD=SOURCE_VALUE, not TARGET_VALUE`. None if the spaces are the same."""
    for name in SPACE_FIELDS:
        if (source_value := getattr(source, name)) != (target_value := getattr(target, name)):
            return f"{name}={source_value!r}, not {target_value!r}"
    source_sizes, target_sizes = (
        [stop - start for start, stop in env.user_action_space.ranges] for env in (source, target)
    )
    if source_sizes != target_sizes:
        return f"discrete actions of sizes {source_sizes}, not {target_sizes}"
    return None if are_same_actions(source.actions, target) else f"actions={source.actions}, not {target.actions}"


def are_same_actions(names: Sequence[str], env: EnvSpec) -> bool:
    """True if `env.actions` at most renames `names`. A name at another index implies that the actions are reordered."""
    if env.env_id.startswith("ALE/"):  # its names select a subset of the console's actions
        return list(names) == env.actions
    indices = {name.lower(): index for index, name in enumerate(names)}
    return len(names) == len(env.actions) and all(
        indices.get(name.lower(), index) == index for index, name in enumerate(env.actions)
    )
