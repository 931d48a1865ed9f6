import pickle

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

import generate_proto
from freshrl.contracts.errors import InvalidDataError
from freshrl.contracts.experience import Clip, PrivilegedState, PrivilegedStateHeader
from freshrl.contracts.serialization import deserialize_arrays, join_blobs, serialize_arrays, split_blobs

HEADER = PrivilegedStateHeader(steps=[3])
ARRAYS = {"w": np.arange(6, dtype=np.float32).reshape(2, 3).T, "count": np.array(7)}


def test_proto_matches_the_code():
    committed_documents = {
        str(path.relative_to(generate_proto.PROTO)): path.read_text("utf-8")
        for path in generate_proto.PROTO.rglob("*.json")
    }
    assert committed_documents == generate_proto.render_documents(), "run `make proto`"


@pytest.mark.parametrize("compress", [True, False])
def test_arrays_round_trip_with_any_memory_layout(compress):
    header, arrays = deserialize_arrays(PrivilegedStateHeader, serialize_arrays(HEADER, ARRAYS, compress=compress))
    assert (header, arrays["w"].tolist(), arrays["count"].tolist()) == (HEADER, [[0, 3], [1, 4], [2, 5]], 7)


def test_uncompressed_output_is_plain_safetensors():
    assert safetensors.numpy.load(serialize_arrays(HEADER, ARRAYS, compress=False))["count"] == 7


@given(st.booleans(), st.data())
def test_truncated_object_is_rejected(compress, data):
    serialized = serialize_arrays(HEADER, ARRAYS, compress=compress)
    with pytest.raises(InvalidDataError):
        deserialize_arrays(PrivilegedStateHeader, serialized[: data.draw(st.integers(0, len(serialized) - 1))])


def test_pickle_and_wrong_record_type_are_rejected():
    for data in pickle.dumps(ARRAYS), PrivilegedState(HEADER, *join_blobs([b"x"])).to_bytes():
        with pytest.raises(InvalidDataError):
            Clip.from_bytes(data)


@given(st.lists(st.binary(max_size=9)))
def test_split_blobs_inverts_join_blobs(blobs):
    assert split_blobs(*join_blobs(blobs)) == blobs
