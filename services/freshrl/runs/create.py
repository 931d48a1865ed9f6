"""Creates a run, or applies the permitted changes to an existing one."""

from collections.abc import Callable, Collection

from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import FreshError
from freshrl.contracts.manifest import RunManifest
from freshrl.contracts.state_spec import StateSpec
from freshrl.envs.config_file import BUILTIN_FILES, load_env_spec
from freshrl.envs.instruction_images import render_instruction_images
from freshrl.runs.changes import apply_changes, edit_env_spec, find_editable_fields
from freshrl.runs.initial_weights import InitialWeights
from freshrl.runs.location import RunLocation, StrPath
from freshrl.runs.overrides import (
    CHANGEABLE_SETTINGS,
    SettingOverrides,
    apply_overrides,
    build_settings,
    validate_overrides_match,
)
from freshrl.teachers.registry import find_teacher

FIXED_ENV_FIELDS = [
    "arguments",
    "wrappers",
    "observation",
    "playfield",
    "shift",
    "mirror",
    "truncate_on_stall",
    "timeout_seconds",
]


def create_run(
    env: str,
    run_directory: StrPath,
    overrides: SettingOverrides | None = None,
    *,
    init_from: StrPath | None = None,
    on_message: Callable[[str], object] = lambda _: None,
) -> RunManifest:
    """Create a run of `env`: a built-in name, a Gymnasium id or a .toml file. Idempotent."""
    return prepare_run(
        RunLocation.from_directory(run_directory),
        load_env_spec(env),
        overrides or {},
        init_from=init_from,
        editable_fields=find_editable_fields(env),
        on_message=on_message,
    )


def prepare_run(
    location: RunLocation,
    env_spec: EnvSpec,
    overrides: SettingOverrides,
    teacher: str | None = None,
    max_labels: int | None = None,
    *,
    init_from: StrPath | None = None,
    editable_fields: Collection[str] = (),
    on_message: Callable[[str], object] = lambda _: None,
) -> RunManifest:
    """Return the run at `location`, and create it if there is none. All validation precedes the first write.

    An existing run takes the `editable_fields` of `env_spec`, and the `CHANGEABLE_SETTINGS` among `overrides`.
    """
    manifest, initial_weights = location.find_manifest(), None
    if manifest:
        _validate_env_matches(location, manifest, env_spec)
        _validate_init_from_matches(location, manifest, init_from)
        validate_overrides_match(overrides, manifest.settings, CHANGEABLE_SETTINGS)
        env_spec = edit_env_spec(location, manifest, env_spec, editable_fields)
        settings = apply_overrides(overrides, manifest.settings)
        if manifest.init_from and not location.open_store().list_keys("policy"):  # its creation was interrupted
            initial_weights = InitialWeights.read(manifest.init_from)
    else:
        location.validate_directory_is_empty()
        if init_from:
            initial_weights = InitialWeights.read(init_from)
            env_spec = initial_weights.adapt_env_spec(env_spec)
            overrides = initial_weights.get_default_overrides() | overrides
        settings = build_settings(env_spec, overrides)
    if teacher:
        find_teacher(teacher, env_spec.name, settings.labeling.feedback)
    if initial_weights:
        initial_weights.validate_networks(settings)
    if settings.view.encoder:  # raises now, instead of in each service of a run whose encoder can no longer change
        from freshrl.networks.custom_encoder import CustomEncoder  # imports torch

        CustomEncoder(StateSpec(env_spec, settings.view))
    has_fnn = initial_weights.fnn if initial_weights else manifest and location.open_store().list_keys("fnn")
    waits_for_labels = settings.learner.wait_for_fnn and not has_fnn
    if waits_for_labels and max_labels is not None and max_labels < settings.fnn.first_labels:
        raise FreshError(
            f"this run waits for {settings.fnn.first_labels} labels (fnn.first_labels), but --labels is {max_labels}"
        )
    location.validate_backends()
    stored_image_count = len(location.open_store().list_keys("examples")) if manifest else 0
    images = render_instruction_images(env_spec) if stored_image_count < len(env_spec.examples) else {}
    if manifest:
        manifest = apply_changes(location, manifest, env_spec, settings, on_message)
    else:
        manifest = location.create(env_spec, settings, initial_weights.source_directory if initial_weights else None)
    store = location.open_store()
    for key, png in images.items():
        store.put(key, png)
    if initial_weights:
        initial_weights.write(store)
        on_message(f"Initialized the weights from {initial_weights.source_directory}")
    return manifest


def _validate_init_from_matches(location: RunLocation, manifest: RunManifest, init_from: StrPath | None) -> None:
    if init_from and str(RunLocation.from_directory(init_from).run_directory) != manifest.init_from:
        raise FreshError(
            f"--init-from needs a new run, but {location.run_directory} started from "
            f"{manifest.init_from or 'random weights'}. Omit it to resume, or use another --dir"
        )


def _validate_env_matches(location: RunLocation, manifest: RunManifest, env_spec: EnvSpec) -> None:
    if manifest.env.name != env_spec.name:
        raise FreshError(
            f"{location.run_directory} holds a run of {manifest.env.name}, not {env_spec.name}. Use another --dir"
        )
    # A built-in environment's run keeps the `keep_moving` of the version that created it.
    for name in FIXED_ENV_FIELDS + ["keep_moving"] * (env_spec.name not in BUILTIN_FILES):
        if (stored := getattr(manifest.env, name)) != (requested := getattr(env_spec, name)):
            key = "crop" if name == "playfield" else name
            # The values of `arguments`, also those of a wrapper, may be secrets.
            difference = f"other {key}" if key in ("arguments", "wrappers") else f"{key}={stored!r}, not {requested!r}"
            raise FreshError(
                f"{location.run_directory} was created with {difference}. "
                "Restore the environment file, or use another --dir"
            )
