"""The parts that an FNN can have. To add one, subclass `FeedbackPart` in a new file, and list it here."""

from freshrl.feedback.comparisons import ComparisonReward
from freshrl.feedback.continuous_actions import ContinuousActionHead
from freshrl.feedback.part import FeedbackPart

FEEDBACK_PARTS: tuple[type[FeedbackPart], ...] = (ComparisonReward, ContinuousActionHead)
