"""Builds the clips of live play and of imported demonstrations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from freshrl.contracts.array_dict import ArrayDict, index_arrays, stack_arrays
from freshrl.contracts.experience import Clip, ClipHeader
from freshrl.contracts.playback import count_steps, downscale_frame
from freshrl.contracts.serialization import Array
from freshrl.contracts.state_spec import StateSpec

MAX_CLIP_STEPS = 64
CONTEXT_STEPS, MIN_EARLIER_OBSERVATIONS = 32, 3
"""Stored with a clip, so that a run with a longer history or frame stack can import its labels."""
FRAME_INTERVAL_SECONDS, MAX_FRAME_PIXELS = 0.2, 200 * 200
"""These clips are only browsed, so they keep fewer and smaller RGB frames than those that labelers are asked about."""


class PlayedStep(NamedTuple):
    observation: ArrayDict
    action: int | Array
    rgb_frame: Array
    text: str


def build_demonstration_clip(spec: StateSpec, earlier_steps: Sequence[PlayedStep], steps: Sequence[PlayedStep]) -> Clip:
    """`earlier_steps` are the `CONTEXT_STEPS` before `steps`, or as many as the episode has."""
    env, context = spec.env, earlier_steps[-max(MIN_EARLIER_OBSERVATIONS, spec.stack_size - 1) :]
    observations = stack_arrays([step.observation for step in (*context, *steps)])
    rendered_steps = list(range(0, len(steps), count_steps(env, FRAME_INTERVAL_SECONDS)))
    texts = [step.text for step in steps]
    return Clip(
        ClipHeader(
            env=env,
            earlier_actions=[] if env.bounds else [int(step.action) for step in earlier_steps],
            rendered_steps=rendered_steps,
            texts=texts if any(texts) else [],
        ),
        earlier_observations=index_arrays(observations, np.s_[: len(context)]),
        observations=index_arrays(observations, np.s_[len(context) :]),
        rgb_frames=np.stack([downscale_frame(steps[index].rgb_frame, MAX_FRAME_PIXELS) for index in rendered_steps]),
        actions=np.array([step.action for step in steps], env.action_dtype.base),
    )
