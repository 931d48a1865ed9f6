"""Clips of the bandit environments with chosen targets and actions, and labels on them."""

from uuid import uuid4

import numpy as np

from freshrl.contracts import object_keys
from freshrl.contracts.array_dict import VECTOR
from freshrl.contracts.experience import Clip, ClipHeader
from freshrl.contracts.labels import Label, LabelRevision


def store_clip(run, targets, actions, **header_fields):
    """An observation is the one-hot target, and two zeros. Return the clip's id."""
    header = ClipHeader(env=run.manifest.env, earlier_actions=[], rendered_steps=[0], **header_fields)
    observations = np.eye(5, dtype=np.float32)[targets]
    actions = np.array(actions, run.manifest.env.action_dtype.base)
    clip = Clip(header, {VECTOR: observations[:0]}, {VECTOR: observations}, np.zeros((1, 2, 2, 3), np.uint8), actions)
    run.store.put(object_keys.format_clip_key(clip_id := uuid4().hex), clip.to_bytes())
    return clip_id


def create_label(label_id, clip_id, kind, verdict, **fields):
    defaults = {"step": 0, "mask": [1] * 10, "weight": 1}
    return Label(id=label_id, clip=clip_id, kind=kind, verdict=verdict, **defaults | fields)


def store_revision(run, number, *labels):
    """Return its key."""
    key = object_keys.format_revision_key(number)
    run.store.put(key, LabelRevision(number=number, labels=list(labels)).model_dump_json().encode())
    return key
