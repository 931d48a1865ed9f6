"""Steps an interactive actor's one environment, and collects chunks for the learner. No I/O."""

import numpy as np

from freshrl.actor.behavior_policy import ActionSelection
from freshrl.actor.segment_builder import SegmentBuilder, build_chunk, find_lost_life_rows
from freshrl.contracts.array_dict import stack_arrays
from freshrl.contracts.artifacts import PolicyHeader
from freshrl.contracts.demonstration_clips import PlayedStep
from freshrl.contracts.experience import Chunk, ChunkHeader
from freshrl.contracts.manifest import RunManifest
from freshrl.envs.episode_runner import EpisodeRunner
from freshrl.envs.factory import is_atari
from freshrl.envs.preprocessing import Action, unbatch_actions
from freshrl.envs.seeds import TRAINING_SEEDS
from freshrl.inference.policy import Policy
from freshrl.storage.artifacts import Artifact


class LiveRollout:
    """The agent acts greedily, or randomly until it has a policy. Its episodes are never scored."""

    def __init__(self, manifest: RunManifest, rng: np.random.Generator) -> None:
        self._manifest, self._rng = manifest, rng
        self._counts_lives = manifest.settings.learner.end_return_on_life_loss and is_atari(manifest.env.env_id)
        self._policy: Policy | None = None
        self._policy_version = self.fnn_version = 0
        self.runner = EpisodeRunner(manifest.state_spec, TRAINING_SEEDS[rng.integers(len(TRAINING_SEEDS))])
        self.chunks: list[Chunk] = []
        """Complete chunks, which the caller removes."""
        self._segment = SegmentBuilder(self.runner, None)
        self.agent_action = self._select_action()
        self.render()

    def load_policy(self, artifact: Artifact[PolicyHeader]) -> None:
        """`agent_action` stays, because a client may have seen it."""
        self._policy = Policy.from_weights(self._manifest, artifact.arrays)
        self._policy_version, self.fnn_version = artifact.header.version, artifact.header.fnn_version

    def render(self) -> None:
        self.rgb_frame = self.runner.render()

    def step(self, labeler_action: Action | None) -> PlayedStep:
        runner, previous_info = self.runner, self.runner.info
        action = self.agent_action if labeler_action is None else labeler_action
        played_step = PlayedStep(runner.env.observation, action, self.rgb_frame, runner.text)
        self._segment.step(ActionSelection(action, greedy=action, epsilon=0, guided=True))
        if self._counts_lives and runner.info["lives"] < previous_info["lives"]:
            self._segment.mark_lost_life()
        if runner.is_done or len(self._segment.steps) >= self._manifest.settings.actor.chunk_steps:
            self.end_chunk()
        self.agent_action = self._select_action()
        return played_step

    def reset(self) -> None:
        self._close_segment()
        self.runner.reset()
        self._segment, self.agent_action = SegmentBuilder(self.runner, None), self._select_action()

    def end_chunk(self) -> None:
        self._close_segment()
        self._segment = SegmentBuilder(self.runner, None)

    def _close_segment(self) -> None:
        if self._segment.steps:
            header = ChunkHeader(
                policy_version=self._policy_version,
                fnn_version=self.fnn_version,
                episodes=[],
                lost_life_rows=find_lost_life_rows([self._segment]),
                origins=[self._segment.origin],
            )
            self.chunks.append(build_chunk(header, [self._segment], self._manifest.env))

    def _select_action(self) -> Action:
        if self._policy:
            return unbatch_actions(self._policy.select_actions(stack_arrays([self.runner.state])))[0]
        if bounds := self._manifest.env.bounds:
            return np.asarray(self._rng.uniform(*np.transpose(bounds)), np.float32)
        return int(self._rng.integers(len(self._manifest.env.actions)))
