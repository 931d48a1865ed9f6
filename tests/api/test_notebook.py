"""Executes examples/ferry.ipynb in a Jupyter kernel."""

from pathlib import Path

import nbformat
import numpy as np
from nbclient import NotebookClient

import freshrl

NOTEBOOK_PATH = Path(__file__).parents[2] / "examples/ferry.ipynb"
ASSERTIONS = """
assert evaluation.mean > 0.6, evaluation.mean  # a random policy scores 0.2
assert action == onnx_action

offsets = np.float32([(row, column) for row in range(-4, 5) for column in range(-4, 5) if row or column])
policy_actions = policy.predict(offsets, episode_start=True)[0]
onnx_actions = [session.run(["action"], inputs | {"observation": offset[None]})[0].item() for offset in offsets]
assert onnx_actions == policy_actions.tolist()
for actions in policy_actions, run.load_fnn().predict(offsets).action_good.argmax(1):
    is_towards_dock = (Ferry.moves[actions] * offsets).sum(1) > 0
    assert is_towards_dock.mean() >= 0.9, offsets[~is_towards_dock]  # a random policy gives 0.45
np.savez("expected.npz", offsets=offsets, actions=policy_actions)
"""
"""Training in several processes is not reproducible, so no assertion depends on what was learned for one state."""


def test_notebook_trains_and_exports_a_policy_that_loads_without_its_functions(tmp_path):
    notebook = nbformat.read(NOTEBOOK_PATH, as_version=4)
    notebook.cells.append(nbformat.v4.new_code_cell(ASSERTIONS))
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    [training_cell] = [cell for cell in notebook.cells if "freshrl.train(" in cell.source]
    assert any("Label here: http" in output.get("text", "") for output in training_cell.outputs)

    run = freshrl.open_run(tmp_path / "runs/ferry")
    with np.load(tmp_path / "expected.npz") as expected:
        assert (run.load_policy().predict(expected["offsets"])[0] == expected["actions"]).all()
    status, labels = run.get_status(), run.get_labels()
    assert len(labels) == status.labels + status.unsure and {label["source"] for label in labels} == {"simulated"}
