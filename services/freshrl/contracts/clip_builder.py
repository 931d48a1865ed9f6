"""Assembles the snapshots of consecutive steps into a clip, and describes one for a client."""

from collections.abc import Sequence

import numpy as np

from freshrl.contracts.array_dict import index_arrays, stack_arrays
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.experience import Clip, ClipHeader, StepSnapshot
from freshrl.contracts.messages import ClipDetails
from freshrl.contracts.playback import downscale_frame
from freshrl.contracts.serialization import Array
from freshrl.contracts.shown_region import scale_shown_region
from freshrl.contracts.state_spec import StateSpec

EARLIER_ACTIONS, EARLIER_OBSERVATIONS = 32, 3
"""Stored with a clip, so that a run with a longer history or frame stack can import its labels."""


def count_earlier_observations(spec: StateSpec) -> int:
    return max(EARLIER_OBSERVATIONS, spec.stack_size - 1)


def build_clip(
    spec: StateSpec,
    snapshots: Sequence[StepSnapshot],
    actions: Array,
    earlier_snapshots: Sequence[StepSnapshot] = (),
    earlier_actions: Sequence[int] | Array = (),
) -> Clip:
    """`snapshots` has one entry for each of `actions`, and optionally one more for the episode's last frame.

    At least one must have a `picture`. The earlier steps are those of the same episode that precede the clip, of which
    only the last few are kept.
    """
    earlier_snapshots, steps = earlier_snapshots[-count_earlier_observations(spec) :], snapshots[: len(actions)]
    observations = stack_arrays([snapshot.raw_observation for snapshot in (*earlier_snapshots, *steps)])
    rendered_steps = [step for step, snapshot in enumerate(snapshots) if snapshot.picture.size]
    texts = [snapshot.text for snapshot in steps]
    return Clip(
        ClipHeader(
            env=spec.env,
            earlier_actions=[] if spec.env.bounds else list(map(int, earlier_actions[-EARLIER_ACTIONS:])),
            rendered_steps=rendered_steps,
            texts=texts if any(texts) else [],
        ),
        earlier_observations=index_arrays(observations, np.s_[: len(earlier_snapshots)]),
        observations=index_arrays(observations, np.s_[len(earlier_snapshots) :]),
        rgb_frames=np.stack([downscale_frame(snapshots[step].picture) for step in rendered_steps]),
        actions=actions,
    )


def build_clip_details(env: EnvSpec, header: ClipHeader, actions: Array, rgb_shape: Sequence[int]) -> ClipDetails:
    """`rgb_shape` is that of the clip's `rgb_frames`."""
    return ClipDetails(
        rendered_steps=header.get_rendered_steps(len(actions)),
        texts=header.texts,
        playfield=scale_shown_region(env, *rgb_shape[1:3]),
        segments=list(header.segments),
        continuous_actions=actions.tolist() if env.bounds else [],
    )
