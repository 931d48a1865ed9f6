"""The start-up messages about a run's environment."""

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.observation_converter import ObservationConverter, format_path

ENCODING_SUFFIXES = {"flat": "", "text": "as hashed words", "one-hot": "as one-hot codes"}


def describe_observation(spec: StateSpec) -> str:
    """One sentence on what the networks receive."""
    env, size, parts = spec.env, spec.settings.size, []
    converter = ObservationConverter(env) if env.observation_space else None
    if env.image_size:
        kind = "gray" if spec.plane_count == 1 else f"{spec.plane_count}-channel"
        sources = [
            f"{format_path(path)} {'x'.join(map(str, layout.shape))}".strip()
            for path, layout in (converter.images if converter else {}).items()
        ]
        parts.append(f"a {size}x{size} {kind} image" + f" (from {', '.join(sources)})" * bool(sources))
    if env.object_rows and env.observation_space:
        row_count, column_count = env.observation_space.shape
        parts.append(f"{column_count:,} features each of the agent and of {row_count - 1:,} other objects")
    elif env.vector_size:
        sources = [
            f"{format_path(path)} {ENCODING_SUFFIXES[entry.encoding]}".strip()
            for path, entry in (converter.features if converter else {}).items()
        ]
        parts.append(f"{env.vector_size:,} features" + f" ({', '.join(sources)})" * any(sources))
    history = f", and the last {spec.history_length} actions" if spec.history_length else ""
    return f"The networks see {' and '.join(parts)}, in a stack of {spec.stack_size}{history}."


def describe_unnamed_actions(env: EnvSpec) -> str | None:
    """A hint, if labelers would be asked about actions that have only numbers."""
    if env.bounds or any(character.isalpha() for name in env.actions for character in name):
        return None
    return (
        "The actions have no names, so labelers see their numbers. "
        f'To name them, run a .toml file with id = "{env.env_id}" and actions = ["LEFT", ...].'
    )
