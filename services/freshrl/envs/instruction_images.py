"""Renders the images of an environment's instruction examples."""

from contextlib import closing
from typing import cast

from freshrl.contracts import object_keys
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.serialization import Array
from freshrl.contracts.sprite_sheet import encode_sprite_sheet
from freshrl.envs.factory import make_env


def render_instruction_images(spec: EnvSpec) -> dict[str, bytes]:
    """PNG images by their keys in the object store."""
    if not spec.examples:
        return {}
    images = {}
    with closing(make_env(spec)) as env:
        for index, example in enumerate(spec.examples):
            env.reset(seed=0)
            for action in (name for name, repeat_count in example.after for _ in range(repeat_count)):
                _, _, terminated, truncated, _ = env.step(spec.actions.index(action))
                if terminated or truncated:
                    raise FreshError(f"examples.{index}.after={example.after} reaches the end of the episode")
            images[object_keys.format_example_key(index)] = encode_sprite_sheet(cast(Array, env.render())[None])
    return images
