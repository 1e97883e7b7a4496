"""A large table's first rows skip the clock, while their pods are all that happens in a cluster.

Such a pod is only a row of the ledger, unless it still runs when the clock takes over.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim.controllers.traces.row_shapes import RowShapes
from sim.engine.clock import KUBELET
from sim.engine.ledger import FINISHED, NONE
from sim.engine.rows import PodRows
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER
from sim.runtime.control_plane import ControlPlane
from sim.scheduler.fastpath.fused import Fused
from sim.scheduler.fastpath.lookahead import MOST_SHAPES, Arrivals, Bindings
from sim.util.arrays import Mask

_FEWEST_ROWS = 10_000  # Fewer take little time on the clock.


def place_plain_rows(plane: ControlPlane, rows: PodRows, shapes: RowShapes) -> int:
    """Call this as the first row arrives. It deals with some rows, and returns their number."""
    store, scheduler = plane.store, plane.scheduler
    due = int(np.searchsorted(rows.arrival, store.clock.quiet_until))
    if due < _FEWEST_ROWS or not (store.lets_pods_pass_unseen and scheduler.is_idle):
        return 0
    present = pa.array([pod.name for pod in store.pods.values()], rows.names.type)
    is_taken = pc.is_in(rows.names, present).to_numpy(zero_copy_only=False)
    if (count := _before_first(~rows.is_plain[:due] | is_taken[:due])) < _FEWEST_ROWS:
        return 0
    keys = pa.array(shapes.keys(slice(count)), pa.large_binary()).dictionary_encode()
    plain = list(_plain_shapes(plane, map(shapes.of, keys.dictionary[:MOST_SHAPES].to_pylist())))
    shape = keys.indices.to_numpy().astype(np.int64)
    count = _before_first(shape >= len(plain))
    if count < _FEWEST_ROWS or not store.lets_pods_pass_unseen:
        return 0
    arrivals = Arrivals(*(np.array(c[:count]) for c in (rows.arrival, rows.run_time, shape)))
    bindings = scheduler.lookahead.bind(arrivals, plain)
    if count := len(bindings.pod):
        _record(
            plane, rows.names[:count].to_pylist(), arrivals, [each for each, _ in plain], bindings
        )
    return count


def _plain_shapes(plane: ControlPlane, shapes: Iterable[Shape]) -> Iterator[tuple[Shape, Fused]]:
    """Yield shapes with their fused cycles, up to the first whose pods need the clock."""
    for shape in shapes:
        plane.store.see_shape(shape)
        if shape.spec.scheduler_name in plane.scheduler.others:
            return
        if (fused := plane.scheduler.lookahead.fused_for(shape)) is None:
            return
        yield shape, fused


def _before_first(flags: Mask) -> int:
    return int(np.append(flags, True).argmax())


def _record(
    plane: ControlPlane, names: list[str], arrivals: Arrivals, shapes: list[Shape], bound: Bindings
) -> None:
    """Write the ledger, and have the pods that outlast the last binding made at that time."""
    store, nodes, count = plane.store, plane.cluster.names, len(names)
    ledger, shape, now = store.ledger, arrivals.shape[:count], bound.time.item(-1)
    codes = np.array([ledger.shape_codes[each] for each in shapes[: shape.max() + 1]])
    uids = len(ledger.pod_names) + bound.pod
    ledger.pods.add_columns(codes[shape], arrivals.time[:count], False)
    ledger.pod_names += names
    node_codes = np.array([ledger.node_names.get(name, NONE) for name in nodes])
    ledger.bindings.add_columns(bound.time, uids, node_codes[bound.row], NONE)
    run_time = arrivals.run_time[bound.pod]
    ends = bound.time + np.minimum(run_time, NEVER - bound.time)
    order = np.argsort(ends, kind="stable")
    if len(ended := order[ends[order] <= now]):
        ledger.endings.add_columns(ends[ended], uids[ended], ledger.outcomes[FINISHED])

    def make_running_pods(_: None) -> None:
        columns = (each[ends > now].tolist() for each in (*bound, uids, run_time))
        for time, index, row, uid, length in zip(*columns, strict=True):
            pod = Pod(names[index], shapes[shape[index]], length)
            pod.uid, pod.created, pod.started = uid, arrivals.time.item(index), time
            pod.node, pod.resubmits = nodes[row], True
            store.add_recorded(pod)

    store.clock.at(now, KUBELET, make_running_pods)
