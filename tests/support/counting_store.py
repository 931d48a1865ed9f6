"""An object store that counts its traffic."""

import threading
from collections import Counter


class CountingStore:
    def __init__(self, store):
        self._store, self._lock = store, threading.Lock()
        self._totals = Counter()

    def get_totals(self):
        """The number of `requests`, the `bytes` read and written, and the reads of each key prefix."""
        with self._lock:
            return self._totals.copy()

    def put(self, key, data):
        self._count_request(bytes=len(data))
        self._store.put(key, data)

    def get(self, key):
        data = self._store.get(key)
        self._count_request(bytes=len(data), **{key.partition("/")[0]: 1})
        return data

    def list_keys(self, prefix):
        self._count_request()
        return self._store.list_keys(prefix)

    def delete(self, key):
        self._count_request()
        self._store.delete(key)

    def _count_request(self, **amounts):
        with self._lock:
            self._totals.update(amounts, requests=1)
