"""Detects that a policy is in a loop, where it collects no new experience and gives labelers nothing new to judge."""

from collections import Counter

from freshrl.contracts.array_dict import ArrayDict, get_frames, hash_arrays
from freshrl.contracts.state_spec import StateSpec

LOOP_VISITS = 3
MAX_STATES = 1024
"""The counts are reset at this many distinct states, so longer loops are not detected."""


class LoopDetector:
    """For one environment. It counts the visits to each stack of frames since the last progress."""

    def __init__(self, spec: StateSpec) -> None:
        self._spec, self._visit_counts = spec, Counter[int]()
        self.is_looping = False

    def record_state(self, state: ArrayDict, *, has_progressed: bool) -> None:
        """`has_progressed`: the step to `state` had a positive reward, or `state` starts an episode."""
        if has_progressed or len(self._visit_counts) >= MAX_STATES:
            self._visit_counts.clear()
        key = hash_arrays(self._spec.crop_to_playfield(get_frames(state)))
        self._visit_counts[key] += 1
        self.is_looping = self._visit_counts[key] >= LOOP_VISITS
