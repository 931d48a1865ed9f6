"""Environments: their files and specs, the factory, and the wrappers between a raw environment and a network.

A rollout sees `TruncateOnStall(PreprocessingWrapper(EnvAdapter(ObservationAdapter(ActionAdapter(env)))))`. For an Atari
game, `AtariWrapper` is innermost and `EnvAdapter` is omitted. To add a built-in environment, add a TOML file to
`builtin/`. `families.toml` holds the action names, instructions and packages of well-known ids.
"""
