"""Decides, step by step, when a simulated teacher takes control, what it presses and when it gives control back."""

import math
from random import Random

from freshrl.contracts.teacher import Opinion
from freshrl.teachers.base import Action, find_best_actions, is_action_good
from freshrl.teachers.simulated_labeler import SimulatedLabeler

RELEASE_SECONDS = 2
"""At the speed shown. Control is given back once the agent would have acted well for this long."""


class TakeoverController:
    def __init__(
        self, labeler: SimulatedLabeler, idle_action: Action | None, shown_steps_per_second: float, rng: Random
    ) -> None:
        self._labeler, self._idle_action, self._rng = labeler, idle_action, rng
        self._reaction_steps = math.ceil(labeler.model.reaction_seconds * shown_steps_per_second)
        self._release_steps = math.ceil(RELEASE_SECONDS * shown_steps_per_second)
        self.release_control()

    def release_control(self) -> None:
        self._wrong_step_count = self._good_step_count = 0
        self._steps_until_takeover: int | None = None
        self._held_action: Action | None = None
        self._is_change_late = False

    def select_action(self, opinion: Opinion, agent_action: Action, label_count: int = 0) -> Action | None:
        """The teacher's action, or None to let the agent take `agent_action`."""
        if (is_good := is_action_good(opinion, agent_action, self._labeler.env)) is not None:
            is_good = self._labeler.teacher.noise_model(is_good, self._rng, label_count)
        if self._steps_until_takeover is None:
            self._wrong_step_count = self._wrong_step_count + 1 if is_good is False else 0
            if self._wrong_step_count >= self._labeler.model.takeover_wrong_actions:
                self._steps_until_takeover = self._reaction_steps
            return None
        if self._steps_until_takeover:
            self._steps_until_takeover -= 1
            return None
        self._good_step_count = 0 if is_good is False else self._good_step_count + bool(is_good)
        if self._good_step_count > self._release_steps:
            self.release_control()
            return None
        return self._hold_action(self._find_intended_action(opinion, agent_action))

    def _find_intended_action(self, opinion: Opinion, agent_action: Action) -> Action:
        """Without an opinion, the teacher presses nothing, if the environment has an action for that."""
        if best_actions := find_best_actions(opinion, self._labeler.env):
            return self._held_action if self._held_action in best_actions else best_actions[0]
        return agent_action if self._idle_action is None else self._idle_action

    def _hold_action(self, action: Action) -> Action:
        """Every mistimed change is late: an early one would need the opinion on a state that does not exist yet."""
        may_be_late = self._held_action not in (None, action) and not self._is_change_late
        self._is_change_late = may_be_late and self._labeler.model.sample_step_offset(self._rng) != 0
        if self._held_action is None or not self._is_change_late:
            self._held_action = action
        return self._held_action
