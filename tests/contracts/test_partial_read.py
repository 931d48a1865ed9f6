import numpy as np
import pytest

from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.experience import RenderedStepsHeader
from freshrl.contracts.partial_read import read_partially
from freshrl.contracts.serialization import serialize_arrays


@pytest.mark.parametrize("actions", [np.array([2, 0, 1], np.int16), np.full((3, 2), 0.5, np.float32)])
def test_it_reads_the_header_the_shapes_and_one_array_without_the_images(rng, actions):
    header, frames = RenderedStepsHeader(rendered_steps=[0, 2]), rng.integers(256, size=(2, 500, 400), dtype=np.uint8)
    data = serialize_arrays(header, {"a_frames": frames, "actions": actions, "wide": np.zeros(50_000)})
    result = read_partially(RenderedStepsHeader, data[: len(data) // 2], "actions")
    assert (result.header, result.shapes["a_frames"]) == (header, [2, 500, 400])
    np.testing.assert_array_equal(result.array, actions, strict=True)
    for damaged_data in b"", data[:20], data[1:]:
        with pytest.raises(InvalidDataError):
            read_partially(RenderedStepsHeader, damaged_data, "actions")


def test_the_arrays_of_format_1_have_their_current_names():
    arrays = {"pictures": np.zeros((1, 2, 3), np.uint8), "actions": np.zeros(1, np.int16)}
    data = serialize_arrays(RenderedStepsHeader(format=1), arrays)
    assert read_partially(RenderedStepsHeader, data, "actions").shapes == {"rgb_frames": [1, 2, 3], "actions": [1]}
