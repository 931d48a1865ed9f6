"""Reads the weights that a run starts from, and stores them as its first policy and FNN."""

from dataclasses import dataclass
from typing import Self

from freshrl.contracts.array_dict import ArrayDict
from freshrl.contracts.artifacts import FnnHeader, PolicyHeader
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.settings import Settings
from freshrl.contracts.space_comparison import find_space_difference
from freshrl.contracts.state_spec import StateSpec
from freshrl.runs.location import RunLocation, StrPath
from freshrl.runs.overrides import SettingOverrides, flatten_settings
from freshrl.storage.artifacts import ArtifactSeries, read_agent_policy
from freshrl.storage.object_store import ObjectStore

NETWORK_SETTINGS = (
    *(f"view.{name}" for name in Settings().view.model_dump(exclude={"augment"})),
    "learner.algorithm",
    "learner.dueling",
    "learner.past_actions",
    "fnn.action_heads",
    "fnn.state_heads",
    "fnn.heads",
    "fnn.learn_unsure",
)
"""They determine the networks' layers or the meaning of their inputs."""
LEASE_EPOCH, VERSION = 0, 1
"""The first lease has epoch 1, so everything that the services store supersedes the initial weights."""


@dataclass(frozen=True)
class InitialWeights:
    source_directory: str
    source_manifest: RunManifest
    policy: ArrayDict
    fnn: ArrayDict
    """Empty if the source has no FNN."""

    @classmethod
    def read(cls, source_directory: StrPath) -> Self:
        """The source's best policy, or else its newest. The FNN is the policy's own, or else the newest."""
        from freshrl.agents.advice import split_policy_weights  # imports torch

        location = RunLocation.from_directory(source_directory)
        manifest, store = location.read_manifest(), location.open_store()
        policy = read_agent_policy(store)
        if not policy or not (policy.header.updates or manifest.init_from):
            raise FreshError(f"--init-from needs a trained policy, but {location.run_directory} has none")
        fnn = split_policy_weights(policy.arrays)[1]
        if not fnn and (latest_fnn := ArtifactSeries(store, "fnn", FnnHeader).read_latest()):
            fnn = latest_fnn.arrays
        return cls(str(location.run_directory), manifest, policy.arrays, fnn)

    def get_default_overrides(self) -> SettingOverrides:
        """The source's networks. A trained policy needs no initial phase of random actions."""
        source_settings = flatten_settings(self.source_manifest.settings.model_dump())
        return {name: source_settings[name] for name in NETWORK_SETTINGS} | {"actor.anneal_steps": 0}

    def adapt_env_spec(self, env_spec: EnvSpec) -> EnvSpec:
        """`env_spec` with the inputs that the weights expect. Raises `FreshError` for other spaces."""
        source = self.source_manifest
        difference = find_space_difference(source.env, env_spec)
        plane_count = StateSpec(env_spec, source.settings.view).plane_count
        if not difference and plane_count != source.state_spec.plane_count:
            difference = f"an image with {source.state_spec.plane_count} channels, not {plane_count}"
        if difference:
            raise FreshError(f"--init-from needs the same spaces, but {self.source_directory} has {difference}")
        return env_spec.model_copy(update=source.env.model_dump(include={"vector_offsets", "object_rows"}))

    def validate_networks(self, settings: Settings) -> None:
        source, target = self.get_default_overrides(), flatten_settings(settings.model_dump())
        if differences := [
            f"{name}={source[name]!r}, not {target[name]!r}"
            for name in NETWORK_SETTINGS
            if source[name] != target[name]
        ]:
            raise FreshError(
                f"--init-from needs the same networks, but {self.source_directory} has {'; '.join(differences)}"
            )

    def write(self, store: ObjectStore) -> None:
        """The policy is written last, and marks the copy as complete."""
        if self.fnn:
            fnn_header = FnnHeader(version=VERSION, revision=0, action_labels=0, state_labels=0, is_pretrained=True)
            ArtifactSeries(store, "fnn", FnnHeader).put(LEASE_EPOCH, VERSION, fnn_header, self.fnn)
        header = PolicyHeader(
            epoch=LEASE_EPOCH, version=VERSION, steps=0, updates=0, fnn_version=VERSION if self.fnn else 0
        )
        ArtifactSeries(store, "policy", PolicyHeader).put(LEASE_EPOCH, VERSION, header, self.policy)
