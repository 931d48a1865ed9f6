"""Divides live play into clips. It keeps only the steps that labels refer to. No I/O."""

from collections import deque
from typing import Literal, NamedTuple

from freshrl.contracts.demonstration_clips import CONTEXT_STEPS, MAX_CLIP_STEPS, PlayedStep, build_demonstration_clip
from freshrl.contracts.experience import Clip
from freshrl.contracts.state_spec import StateSpec


class Demonstration(NamedTuple):
    clip: Clip
    first_step: Literal[0, 1]
    """If 1, step 0 is the agent's last action before the labeler took control."""


class DemonstrationRecorder:
    def __init__(self, spec: StateSpec) -> None:
        self._spec = spec
        self._history: deque[PlayedStep] = deque(maxlen=CONTEXT_STEPS + 1)
        self._steps: list[PlayedStep] = []
        self._first_step: Literal[0, 1] = 0
        self._follows_agent_step = False
        self.demonstrations: list[Demonstration] = []
        """Complete clips, which the caller removes."""

    def add_agent_step(self, step: PlayedStep) -> None:
        self.end_clip()
        self._history.append(step)
        self._follows_agent_step = True

    def add_labeler_step(self, step: PlayedStep) -> None:
        if self._follows_agent_step:
            self._steps, self._first_step, self._follows_agent_step = [self._history.pop()], 1, False
        self._steps.append(step)
        if len(self._steps) >= MAX_CLIP_STEPS:
            self.end_clip()

    def end_clip(self) -> None:
        if self._steps:
            clip = build_demonstration_clip(self._spec, list(self._history)[-CONTEXT_STEPS:], self._steps)
            self.demonstrations.append(Demonstration(clip, self._first_step))
            self._history.extend(self._steps)
            self._steps, self._first_step = [], 0

    def end_session(self) -> None:
        """The next labeler did not see the agent's last action, and so cannot override it."""
        self.end_clip()
        self._follows_agent_step = False

    def end_episode(self) -> None:
        self.end_session()
        self._history.clear()
