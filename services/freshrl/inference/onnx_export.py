"""Writes a policy, with its preprocessing, as one ONNX file."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from os import PathLike
from pathlib import Path

import torch

from freshrl.contracts.errors import FreshError
from freshrl.envs.factory import is_atari
from freshrl.envs.observation_converter import TEXT_FEATURES
from freshrl.inference.onnx_policy import PolicyStep
from freshrl.inference.policy import Policy

FORMAT_VERSION, OPSET_VERSION = 1, 20
EXAMPLE_BATCH_SIZE = 2
"""torch would treat a size of 1 as a constant."""
USAGE = (
    "Call once for each step. Every input and output has a leading batch axis. `observation`, or `observation.KEY` "
    "for each entry, is what the environment returned, and `action` is what it takes. Set `episode_start` for the "
    "first observation of an episode. The metadata `state` maps each other input to the output of the previous call "
    "that it takes; pass zeros in the first call."
)
TEXT_ENCODING = (
    rf"A text entry is passed as {TEXT_FEATURES} floats. Its words are the matches of \w+|[^\w\s] in lowercase. For "
    f"each word, and each two adjacent words joined by a space, element crc32(UTF-8 bytes) % {TEXT_FEATURES} is 1."
)


def export_onnx(policy: Policy, path: str | PathLike[str]) -> None:
    """The file's metadata says how to call the model."""
    path = Path(path).expanduser()
    if path.suffix.lower() != ".onnx" or not path.parent.is_dir():
        raise FreshError(f"cannot export to {path}; expected a name that ends in .onnx, in a directory that exists")
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise FreshError('an ONNX export requires onnx and onnxscript. Install them with: pip install "freshrl[onnx]"')
    step = PolicyStep(policy).eval()
    examples = [
        torch.zeros(EXAMPLE_BATCH_SIZE, *shape, dtype=getattr(torch, dtype))
        for shape, dtype in step.input_specs.values()
    ]
    try:
        with _suppress_exporter_warnings():
            program = torch.onnx.export(
                step,
                (examples,),
                input_names=list(step.input_specs),
                output_names=step.output_names,
                dynamic_shapes=([{0: "batch"} for _ in examples],),
                opset_version=OPSET_VERSION,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise FreshError(f"torch cannot export this policy's network: {error.__cause__ or error}") from error
    assert program
    model = program.model
    if any(isinstance(value.shape[0], int) for value in model.graph.inputs if value.shape):
        raise FreshError("this policy's network fixes the batch size; in its code, replace len(x) with x.shape[0]")
    for node in model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    model.doc_string = USAGE
    model.metadata_props.update(_build_metadata(policy, step))
    program.save(path, external_data=False)


def _build_metadata(policy: Policy, step: PolicyStep) -> dict[str, str]:
    """Omits the environment's `arguments`, which may hold secrets."""
    env = policy.manifest.env
    metadata = {
        "freshrl_format": str(FORMAT_VERSION),
        "usage": USAGE,
        "env_id": env.env_id,
        "action_names": json.dumps(env.actions),
        "state": json.dumps(step.state_outputs),
    }
    if step.frame_encoder.has_text:
        metadata["text_encoding"] = TEXT_ENCODING
    if is_atari(env.env_id):
        metadata["frameskip"] = str(env.atari.frameskip)
    return metadata


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    """They concern torch's internals, such as operators of packages that are not installed."""
    previous_level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(previous_level)
