"""Upgrades policies, checkpoints and FNNs from format 1, which had other module names and transposed wide layers."""

import re

import numpy as np

from freshrl.contracts.array_dict import ArrayDict

RENAMED_MODULES = {
    r"trunk\.numbers\.": "encoder.inputs.vector.",
    r"trunk\.mix\.": "encoder.projection.",
    r"sure_heads\.": "answerability_head.",
    r"taught$": "has_labels",
    r"middle$": "action_center",
    r"reach$": "action_scale",
}
RENAMED_IMAGE_MODULES = {r"trunk\.body\.": "encoder.inputs.image.layers.", r"trunk\.": "encoder.inputs.image."}
RENAMED_VECTOR_MODULES = {r"trunk\.body\.0\.": "encoder.inputs.vector.layer.", r"trunk\.": "encoder.inputs.vector."}
TRANSPOSED_WEIGHT = re.compile(r"(\w+/)?(value|advantage|action_heads|state_heads)\.0\.weight")


def upgrade_weights(arrays: ArrayDict) -> ArrayDict:
    """A checkpoint's names have a prefix such as `online/`. Its Adam moments are matched to weights by shape."""
    mean = arrays.get("trunk.mean", arrays.get("online/trunk.mean"))
    if mean is None:
        return arrays
    renames = RENAMED_MODULES | (RENAMED_IMAGE_MODULES if mean.ndim == 4 else RENAMED_VECTOR_MODULES)
    transposed_shapes = {array.shape for name, array in arrays.items() if TRANSPOSED_WEIGHT.fullmatch(name)}
    upgraded = {}
    for name, array in arrays.items():
        if TRANSPOSED_WEIGHT.fullmatch(name) or (name.startswith("adam") and array.shape in transposed_shapes):
            array = array.T
        elif name.endswith(("numbers.mean", "numbers.scale")):  # now one value for each frame of a stack
            array = np.tile(array, (1, mean.shape[1], 1))
        for pattern, replacement in renames.items():
            name = re.sub(rf"(^|(?<=/)){pattern}", replacement, name)
        upgraded[name] = array
    return upgraded
