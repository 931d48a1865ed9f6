"""Base classes of everything that is stored or sent between services."""

from typing import Literal

from pydantic import BaseModel, ConfigDict


class VersionedModel(BaseModel):
    model_config = ConfigDict(
        frozen=True, use_attribute_docstrings=True, validate_by_name=True, serialize_by_alias=True
    )

    format: Literal[1] = 1


class UpgradableModel(VersionedModel):
    """Written in format 2. A reader converts format 1 with `freshrl.contracts.upgrades`."""

    format: Literal[1, 2] = 2  # type: ignore[assignment]
