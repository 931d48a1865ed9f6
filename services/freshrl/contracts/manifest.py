"""A run's manifest. It is the only source of the run's settings, and changes only while the run is stopped."""

import reprlib
from typing import Any, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, JsonValue, model_validator

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.settings import Settings
from freshrl.contracts.state_spec import StateSpec
from freshrl.contracts.upgrades.manifest import apply_upgrade, upgrade_manifest
from freshrl.contracts.versioned import UpgradableModel

MANIFEST_KEY = "manifest.json"


class RunChange(BaseModel):
    """A change of a setting, or of an environment's `actions`, `instructions` or `examples`."""

    model_config = ConfigDict(frozen=True)

    name: str
    old_value: JsonValue
    new_value: JsonValue
    changed_at: AwareDatetime
    steps: int

    def format_summary(self) -> str:
        old_text, new_text = map(reprlib.Repr(maxstring=60, maxlevel=1).repr, (self.old_value, self.new_value))
        return (
            f"{self.name} changed from {old_text} to {new_text} at {self.steps:,} steps "
            f"({self.changed_at.astimezone():%Y-%m-%d %H:%M})"
        )


class RunManifest(UpgradableModel):
    run: str
    """The run's name with a unique suffix. Its queues and database rows carry it."""
    env: EnvSpec = Field(alias="game")
    settings: Settings
    init_from: str | None = None
    """The directory of the run whose weights this run started from."""
    changes: list[RunChange] = []
    """Oldest first. `env` and `settings` include them."""

    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, stored: Any) -> Any:
        return apply_upgrade(upgrade_manifest, stored, "the manifest")

    def list_action_names(self) -> list[list[str]]:
        """The current action names, then each earlier version of them."""
        earlier_values = [change.old_value for change in reversed(self.changes) if change.name == "actions"]
        return [self.env.actions, *(list(map(str, names)) for names in earlier_values if isinstance(names, list))]

    def revert_shaping(self, step_count: int) -> Self:
        """A copy with the `shaping` settings at `step_count` steps, on which an advised policy's actions depend."""
        old_values = {
            change.name.removeprefix("shaping."): change.old_value
            for change in reversed(self.changes)
            if change.name.startswith("shaping.") and step_count <= change.steps
        }
        shaping = self.settings.shaping.model_copy(update=old_values)
        return self.model_copy(update={"settings": self.settings.model_copy(update={"shaping": shaping})})

    @property
    def state_spec(self) -> StateSpec:
        return StateSpec(self.env, self.settings.view)

    @property
    def state_question_fraction(self) -> float:
        """The fraction of questions that are about a state. A continuous action is judged beside its state."""
        return 1 if self.env.bounds else self.settings.labeling.state_share
