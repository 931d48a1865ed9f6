"""What freshrl knows about well-known environments, from `families.toml`."""

from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from freshrl.contracts.config_files import read_toml


class EnvFamily(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    package: str | None = None
    """The module that these environments need. Importing it registers their ids, unless Gymnasium does."""
    install_command: str | None = None
    render_hint: str | None = None
    """Appended to an error in `render`."""
    categories: list[int] | None = None
    """See `EnvSpec.categories`. Ignored if the first observation has other values, as an RGB image does."""
    tiled: bool = False
    """See `EnvSpec.tiled`."""
    object_count_attribute: str | None = None
    """Sets `EnvSpec.object_rows`, if the unwrapped environment has this attribute and it is the number of rows."""
    time_limit_config_keys: list[str] = []
    """The product of these entries of the unwrapped environment's `config` is `EnvSpec.time_limit`."""
    actions: list[str] = []
    """Ignored if the number of actions differs."""
    continuous_actions: list[str] = []
    action_names_attribute: str = "actions"
    """The attribute of the unwrapped environment that may name its actions."""
    instructions: str | None = None


def find_family(env_id: str) -> EnvFamily:
    """Merges the tables whose `ids` match `env_id`, without its version. A later table overrides an earlier one."""
    name = env_id.rpartition(":")[2]
    name = stem if (stem := name.rpartition("-v")[0]) and name[len(stem) + 2 :].isdigit() else name
    tables = [table for table in _read_tables() if any(fnmatchcase(name, pattern) for pattern in table["ids"])]
    return EnvFamily(**{key: value for table in tables for key, value in table.items() if key != "ids"})


@cache
def _read_tables() -> list[dict[str, Any]]:
    tables: list[dict[str, Any]] = read_toml(Path(__file__).with_suffix(".toml"))["family"]
    return tables
