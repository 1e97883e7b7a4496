"""The shapes of a table's rows. In some traces no two are alike, so a new size must be cheap."""

from __future__ import annotations

import dataclasses
from array import array
from collections.abc import Hashable

import numpy as np

from sim.engine.api.store import Store
from sim.engine.rows import PodRows
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import GPU

_MOST_SHAPES = 4096


class RowShapes:
    """A cache of the shapes of one table. A row's key is its template and requests, as bytes."""

    def __init__(self, store: Store, rows: PodRows) -> None:
        templates = tuple(dataclasses.replace(each, of_row=True) for each in rows.templates)
        self._store, self._rows = store, dataclasses.replace(rows, templates=templates)
        self._admission = store.admission
        self._by_key: dict[bytes, Shape] = {}
        self._by_pattern: dict[Hashable, Shape] = {}
        self._gpus = slice(0)
        if GPU in rows.resources:
            self._gpus = slice(column := rows.resources.index(GPU), column + 1)

    def keys(self, part: slice) -> list[bytes]:
        """Return the shape key of each row in a part of the table."""
        rows = self._rows
        cells = np.c_[rows.template[part], rows.requests[part]].astype(np.int64, order="C")
        return list(cells.view(f"V{cells[0].nbytes}").ravel().tolist())

    def of(self, key: bytes) -> Shape:
        """Return the shape for a key, as admission would make it now."""
        if self._admission is not self._store.admission:
            self._admission, self._by_key, self._by_pattern = self._store.admission, {}, {}
        return self._by_key.get(key) or self._new(key)

    def _new(self, key: bytes) -> Shape:
        """Make a shape by resizing a similar one if that is safe, or else through admission."""
        for cache in (self._by_key, self._by_pattern):
            if len(cache) >= _MOST_SHAPES:
                cache.clear()
        index, *amounts = array("q", key)
        # Which resources are asked for, and how much of a GPU, decides which plugins apply. So the
        # pattern has True for each positive amount, and keeps the others apart as negative numbers.
        pattern = (index, *amounts[self._gpus], *[n > 0 or n - 1 for n in amounts])
        if similar := self._by_pattern.get(pattern):
            requests = zip(self._rows.resources, amounts, strict=True)
            shape = similar.resized({name: n for name, n in requests if n > 0 and name != GPU})
        else:
            shape = self._admission.admit(self._rows.template_with(index, amounts))
            if shape.resizable and not self._admission.has_limits:
                self._by_pattern[pattern] = shape
        self._by_key[key] = shape
        return shape
