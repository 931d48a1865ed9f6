"""What a page downloads to show a clip. It is cached, because clips are immutable and all labelers see gold ones."""

import threading
from functools import lru_cache

from cachetools import LRUCache, cached

from freshrl.contracts import object_keys
from freshrl.contracts.clip_builder import build_clip_details
from freshrl.contracts.env_spec import EnvSpec
from freshrl.contracts.errors import ObjectNotFoundError
from freshrl.contracts.experience import Clip, ClipHeader
from freshrl.contracts.messages import ClipDetails
from freshrl.contracts.partial_read import read_partially
from freshrl.contracts.sprite_sheet import encode_sprite_sheet
from freshrl.storage.object_store import ObjectStore

MAX_CACHED_SPRITE_SHEET_BYTES = 48 << 20
MAX_CACHED_DETAILS = 512


class ClipContent:
    def __init__(self, store: ObjectStore, env: EnvSpec) -> None:
        self._store, self._env = store, env
        sprite_sheet_cache: LRUCache[object, bytes] = LRUCache(MAX_CACHED_SPRITE_SHEET_BYTES, getsizeof=len)
        self.get_sprite_sheet = cached(sprite_sheet_cache, lock=threading.Lock())(self._read_sprite_sheet)
        self.get_details = lru_cache(MAX_CACHED_DETAILS)(self._read_details)

    def _read_sprite_sheet(self, clip_id: str, rendered_only: bool) -> bytes:
        try:
            return self._store.get(object_keys.format_sprite_sheet_key(clip_id))
        except ObjectNotFoundError:
            clip = Clip.from_bytes(self._store.get(object_keys.format_clip_key(clip_id)))
            return encode_sprite_sheet(clip.rgb_frames if rendered_only else clip.expand_rgb_frames())

    def _read_details(self, clip_id: str) -> ClipDetails:
        data = self._store.get(object_keys.format_clip_key(clip_id))
        header, shapes, actions = read_partially(ClipHeader, data, "actions")
        return build_clip_details(self._env, header, actions, shapes["rgb_frames"])
