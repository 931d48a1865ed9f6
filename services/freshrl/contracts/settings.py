"""Every setting of a run, explained where it is declared. A run's manifest stores them all."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

Fraction = Annotated[float, Field(ge=0, le=1)]
UpdateRule = Literal["ordinary", "expected", "surrogate"]
FeedbackType = Literal["binary", "comparison", "takeover"]


class SettingsSection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


class ObservationSettings(SettingsSection):
    """Preprocessing and the encoder."""

    size: Annotated[int, Field(ge=36, le=256)] = 60
    """Side of the square frame that an image is resized to. Convolutions see all of it if it is 36, 44, 52, 60..."""
    color: bool = True
    """If false, an RGB image is converted to gray, in which different colors can be equal."""
    crop: bool = True
    """Crop images to the environment file's `crop`. If false, only the FNN has the rest masked out."""
    frames: Annotated[int, Field(ge=1, le=16)] = 2
    """Frames stacked into one state."""
    past_actions: Annotated[int, Field(ge=0, le=32)] = 8
    """Number of the agent's own past actions in a state. They reveal what frames can hide, such as a heading."""
    trunk: Literal["small", "nature"] = "small"
    """The image encoder. `nature` is that of Mnih et al. 2015; `small` needs a quarter of its operations."""
    gate_image: bool = True
    """With an image and a vector: the vector scales the image's channels, as a mission selects what to look for."""
    encoder: str = ""
    """Your own encoder, as `module:attribute`: a function from the shapes of a state's entries to an `nn.Module`."""
    centre: bool = True
    """Subtract the median frame and rescale, so that small sprites stand out from the background."""
    augment: bool = True
    """In training, apply the environment file's `shift` and `mirror` augmentations."""

    @property
    def context_steps(self) -> int:
        """Number of earlier steps that a state depends on."""
        return max(self.frames - 1, self.past_actions)


class ActorSettings(SettingsSection):
    envs: Annotated[int, Field(ge=1, le=1024)] = 16
    """Number of environments in one actor."""
    chunk_steps: Annotated[int, Field(ge=1, le=1024)] = 64
    """Steps of each environment in one chunk."""
    chunk_seconds: NonNegativeFloat = 4
    """If a chunk would take longer, it steps only some of the environments, in rotation. 0 disables the limit."""
    render_seconds: NonNegativeFloat = 1
    """Rendering time for a recorded chunk, unless its steps take longer than this. 0 disables the limit."""
    epsilon_high: Fraction = 0.2
    """Final ε of the environment that explores most."""
    epsilon_low: Fraction = 0.002
    """Final ε of the environment that explores least. The others are spaced geometrically in between."""
    sigma: Fraction = 0.2
    """For continuous actions: the final σ of the Gaussian noise, as a fraction of half the action range."""
    longest_hold: Annotated[int, Field(ge=1, le=1000)] = 24
    """Maximum steps for which a random action, or early noise, is repeated (Dabney et al. 2021)."""
    loop_epsilon: Fraction = 0.5
    """For discrete actions: ε in a state that recurs without a positive reward, in 3 of every 4 environments."""
    anneal_steps: Annotated[int, Field(ge=0)] = 10_000
    """Steps over which the exploration rate falls linearly from 1 to its final value."""
    guided_share: Fraction = 0
    """Fraction of the environments that take the FNN's action instead of the agent's."""
    stall_steps: Annotated[int, Field(ge=0)] = 200
    """With `truncate_on_stall`: almost no distinct frames in this many steps is a stall. 0 disables the check."""
    restart_stalled: bool = True
    """With `truncate_on_stall`: truncate training episodes too."""
    validation_episodes: PositiveInt = 32
    """Episodes that a policy plays to become the run's best. Validation stops early at a clearly lower score."""
    validation_steps: PositiveInt = 32_000
    """After its first 8 episodes, a validation plays only as many more as fit in this many steps."""
    search: bool = True
    """While neither the labels nor the learner's score change, run parameter search around the best policy."""


class LearnerSettings(SettingsSection):
    algorithm: str = "advised_dqn"
    """`advised_dqn`, `advised_td3` (the default for continuous actions), `dqn`, `ddpg`, or `module:attribute`."""
    wait_for_fnn: bool = False
    """Act randomly, and do not train, until the first FNN exists. `labeling.strategy = "rounds"` turns it on."""
    batch: Annotated[int, Field(ge=1, le=8192)] = 64
    """Transitions in one update."""
    samples_per_step: PositiveFloat = 4
    """The replay ratio: transitions sampled for each one collected. Actors are throttled to keep it."""
    learning_rate: PositiveFloat = 3e-4
    """Adam's step size."""
    discount: Annotated[float, Field(ge=0, lt=1)] = 0.99
    """γ."""
    feedback_discount: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """For an advised agent: γ of the feedback on states. With comparisons it is at least `discount`."""
    end_return_on_life_loss: bool = True
    """For Atari games: a lost life ends the environment's return, but not the episode (Mnih et al. 2015)."""
    n_step: Annotated[int, Field(ge=1, le=32)] = 5
    """Rewards summed before bootstrapping."""
    past_actions: Annotated[int, Field(ge=0, le=32)] = 1
    """For `advised_dqn`: how many of `view.past_actions` it sees. With more, it is slower to learn from frames."""
    update: UpdateRule = "ordinary"
    """`expected` and `surrogate` learn the best policy given that the agent will explore (Shani et al. 2019)."""
    dueling: bool = True
    """For `dqn` and `advised_dqn`: separate streams for the state's value and the actions' advantages."""
    double: bool = True
    """For `dqn` and `advised_dqn`: the online network selects the action that the target network evaluates."""
    average_updates: PositiveInt = 100
    """The published policy is an exponential moving average of the weights over about this many updates."""
    target_period: PositiveInt = 100
    """Updates between copies to the target network."""
    replay_steps: Annotated[int, Field(ge=1000, le=100_000_000)] = 200_000
    """Capacity of the replay buffer, in frames. Older chunks are deleted from the store."""
    warmup_steps: PositiveInt = 2000
    """Steps collected before the first update."""
    imitation: NonNegativeFloat = 0
    """For `dqn` and `advised_dqn`: weight of the margin loss towards the FNN's confident action. 0 disables it."""
    imitation_margin: NonNegativeFloat = 0.2
    """With `imitation`: the margin by which the Q-value of the FNN's action must exceed the others."""
    validation_seconds: PositiveFloat = 20
    """Time between validations."""


class ShapingSettings(SettingsSection):
    """Equation 1 of the FRESH paper: r = r_e + λ_a r_a + λ_s r_s."""

    lambda_a: NonNegativeFloat = 0.2
    """λ_a, the reward for taking the FNN's action. For an advised agent, only its ratio to other feedback matters."""
    lambda_s: NonNegativeFloat = 0.1
    """λ_s, the reward for reaching a good state. For an advised agent, only its ratio to other feedback matters."""
    lambda_c: NonNegativeFloat = 0.1
    """λ_c, the root mean square of the reward that is learned from comparisons."""
    beta_a: NonNegativeFloat = 1
    """β_a: action feedback counts where confidence exceeds 1 - β_a."""
    beta_s: NonNegativeFloat = 0.02
    """β_s: state feedback counts where confidence exceeds 1 - β_s."""
    confidence: Literal["agreement", "index_spread"] = "agreement"
    """`index_spread` is the paper's formula; `agreement` does not depend on the order of the actions."""
    game_reward: Literal["sqrt", "clip", "raw"] = "sqrt"
    """The transform from the environment's reward to r_e. Unlike `clip`, `sqrt` preserves the order of rewards."""
    game_weight: NonNegativeFloat = 0.1
    """Factor on r_e. An advised agent normalizes r_e, so for it every value except 0 has the same effect."""
    centre: bool = True
    """Subtract each step's maximum feedback reward, so longer episodes gain nothing. For an advised agent: r_s only."""
    still_below: NonNegativeFloat = 0
    """Against cycling: a mean absolute state change below this cancels r_a and r_s. For an advised agent: r_s only."""
    standstill_charge: NonNegativeFloat = 1.0
    """With `keep_moving`: the penalty for a step that leaves the frame unchanged. The FNN's action is then ignored."""
    half_life_labels: NonNegativeFloat = 0
    """λ_a, λ_s and `imitation` halve every this many labels; 0 disables it. An advised agent's λ_a does not decay."""


class FnnSettings(SettingsSection):
    action_heads: Annotated[int, Field(ge=1, le=100)] = 10
    """K_a."""
    state_heads: Annotated[int, Field(ge=1, le=100)] = 10
    """K_s."""
    heads: Literal["linear", "deep"] = "linear"
    """`deep` is the paper's three layers with batch norm; `linear` heads share one hidden layer."""
    mask: Literal["bernoulli", "exponential"] = "bernoulli"
    """The masking distribution M."""
    mask_share: Annotated[float, Field(gt=0, le=1)] = 0.8
    """Probability that a Bernoulli mask assigns a label to a head."""
    learn_unsure: bool = True
    """Predict "not sure" answers, and neither query nor shape rewards where they are likely."""
    shift: Annotated[int, Field(ge=0, le=16)] = 3
    """With `view.augment`: the largest random shift of a frame, in its pixels, if the environment file sets none."""
    history_dropout: Fraction = 0.3
    """Fraction of training examples whose past actions are hidden, so that the FNN prefers to use frames."""
    batch: Annotated[int, Field(ge=2, le=8192)] = 64
    """Answers in one update."""
    learning_rate: PositiveFloat = 1e-3
    """AdamW's step size at the start of each retraining."""
    weight_decay: NonNegativeFloat = 0.05
    """AdamW's weight decay."""
    vector_l1: Fraction = 0.05
    """Each update moves the weights on a vector's features towards 0 by this fraction of the learning rate."""
    history_l1: Fraction = 0.3
    """The same for the weights on past actions, which also start at 0. It requires `view.trunk = "small"`."""
    easy_weight: Annotated[float, Field(gt=0, le=1)] = 0.03
    """Sampling weight of a label with zero loss, relative to one with a loss of 1 or more."""
    tolerate_errors: bool = True
    """Estimate the label error rate from duplicate questions, to discount and re-query unconfirmed labels."""
    first_labels: Annotated[int, Field(ge=1)] = 1
    """m_i: labels before the first training."""
    retrain_answers: PositiveInt = 16
    """N_f: new answers that trigger retraining."""
    retrain_seconds: NonNegativeFloat = 15
    """Retrain on fewer new answers once this long has passed since the last retraining. 0 disables it."""
    updates_per_answer: PositiveFloat = 2.5
    """Updates in a retraining for each new answer."""
    consolidation_updates: Annotated[int, Field(ge=0)] = 1600
    """Once no answer has come for `retrain_seconds`, train this many more updates, or two per label if that is less."""


class LabelingSettings(SettingsSection):
    feedback: Annotated[list[FeedbackType], Field(min_length=1)] = ["binary"]
    """What labelers are asked for: `binary` (good or bad), `comparison` of two clips, or `takeover` of live play."""
    strategy: str = "doubt"
    """The query strategy: `doubt` (uncertainty sampling), `rounds` (the paper's), or `module:attribute`."""
    random_episodes: PositiveInt = 100
    """n_i, for `rounds`: episodes of random play, queried in descending order of score."""
    round_episodes: PositiveInt = 30
    """N_c, for `rounds`: episodes between queried trajectories."""
    trajectory_questions: PositiveInt = 400
    """For `rounds`: questions on one trajectory."""
    queue_questions: Annotated[int, Field(ge=1, le=10_000)] = 32
    """Minimum target size of the task queue. In a smaller queue, questions come from a more recent FNN."""
    state_share: Fraction = 0.06
    """Fraction of the questions that are about a state instead of an action."""
    lease_seconds: PositiveFloat = 120
    """Time without an answer after which a labeler's lease on a clip expires."""


class CrowdSettings(SettingsSection):
    """Quality control, which applies once there are several labelers. The owner is never checked."""

    overlap: Annotated[float, Field(ge=1, le=20)] = 1.25
    """Mean number of labelers for each clip. With 1.25, every fourth clip goes to a second labeler."""
    max_overlap: Annotated[int, Field(ge=1, le=20)] = 3
    """A clip with conflicting answers goes to more labelers, up to this many."""
    gold_share: Annotated[float, Field(gt=0, le=1)] = 0.1
    """Fraction of a qualified labeler's clips that are gold tasks."""
    pass_accuracy: Annotated[float, Field(gt=0.5, lt=1)] = 0.85
    """A reliable labeler's accuracy on gold questions. The screening test distinguishes it from guessing."""


class Settings(SettingsSection):
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    """Seeds the networks' initial weights and their sampling. Actors use their own entropy."""
    view: ObservationSettings = ObservationSettings()
    actor: ActorSettings = ActorSettings()
    learner: LearnerSettings = LearnerSettings()
    shaping: ShapingSettings = ShapingSettings()
    fnn: FnnSettings = FnnSettings()
    labeling: LabelingSettings = LabelingSettings()
    crowd: CrowdSettings = CrowdSettings()

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        # In the worst case every step is its own episode, with its own context frames.
        row_count = self.actor.envs * self.actor.chunk_steps * (self.view.frames + 1)
        if self.learner.replay_steps < row_count:
            raise ValueError(
                f"learner.replay_steps must be at least {row_count} to hold one chunk, got {self.learner.replay_steps}"
            )
        if self.actor.chunk_steps < (clip_steps := self.view.context_steps + 12):
            raise ValueError(
                f"actor.chunk_steps must be at least {clip_steps} to hold one clip, got {self.actor.chunk_steps}"
            )
        if self.learner.warmup_steps > self.learner.replay_steps // 2:
            raise ValueError(
                f"learner.warmup_steps must be at most half of learner.replay_steps={self.learner.replay_steps}, "
                f"got {self.learner.warmup_steps}"
            )
        return self
