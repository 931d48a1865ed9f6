"""Prints the actions of an ONNX model for stored observations, as a program without freshrl or torch.

The argument is MODEL.onnx, beside a MODEL.npz with the inputs that are not state, as [steps, batch, ...].
"""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime

DTYPES = {"tensor(float)": np.float32, "tensor(uint8)": np.uint8, "tensor(int64)": np.int64}


def compute_actions(model_path):
    session, inputs = onnxruntime.InferenceSession(model_path), dict(np.load(model_path.with_suffix(".npz")))
    state_outputs = json.loads(session.get_modelmeta().custom_metadata_map["state"])
    step_count, batch_size = inputs["episode_start"].shape
    state = {
        node.name: np.zeros([batch_size, *node.shape[1:]], DTYPES[node.type])
        for node in session.get_inputs()
        if node.name in state_outputs
    }
    for step in range(step_count):
        feed = {name: array[step] for name, array in inputs.items()} | state
        action, *next_state = session.run(["action", *state_outputs.values()], feed)
        state = dict(zip(state_outputs, next_state, strict=True))
        yield action.tolist()


if __name__ == "__main__":
    sys.modules["freshrl"] = sys.modules["torch"] = None  # importing either would fail
    print(json.dumps(list(compute_actions(Path(sys.argv[1])))))
