"""The planner finds the unneeded nodes: the lightly used ones whose pods all fit elsewhere."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER
from sim.objects.values.taints import Taint
from sim.tiers.autoscaler.blockers import SAFE_TO_EVICT, Blocker, Blockers
from sim.tiers.autoscaler.flags import Flags
from sim.tiers.nodes.snapshot import Snapshot
from sim.util.arrays import Ints

TO_BE_DELETED = Taint("ToBeDeletedByClusterAutoscaler", "NoSchedule")


class Removal(NamedTuple):
    """The finding that a node could go."""

    moves: dict[Pod, int]  # It has the row that each pod would go to.
    waits: bool  # The node has a pod that must end by itself first.


class Unneeded(NamedTuple):
    since: int
    removal: Removal


class Unremovable(NamedTuple):
    """A failed test of a node, which is not repeated before `until`."""

    until: int
    blocker: Blocker
    version: int  # This is the version of the cluster that was tested.


class Planner:
    """The state of the search, which lasts from loop to loop. All of it goes by nodes' rows."""

    def __init__(self, snapshot: Snapshot, blockers: Blockers, flags: Flags) -> None:
        self._snapshot, self._blockers, self._flags = snapshot, blockers, flags
        self._cluster = snapshot.cluster
        self.unneeded: dict[int, Unneeded] = {}
        self.unremovable: dict[int, Unremovable] = {}
        interval, timeout = flags.scan_interval, flags.unremovable_node_recheck_timeout
        self._recheck_period = max(1, -(-timeout // interval)) * interval

    def due_for_test(self, rows: list[int], now: int, last_version: int) -> list[int]:
        """Leave out the rows that failed a test lately.

        The real program repeats a failed test for ever. While the loop slept those tests would
        have failed alike, so they only put off the next one.
        """
        due = []
        for row in rows:
            failed = self.unremovable.get(row)
            if failed and failed.until < now and failed.version == last_version:
                slept_through = min(now, failed.blocker.until) - failed.until
                periods = max(0, -(-slept_through // self._recheck_period))
                until = failed.until + periods * self._recheck_period
                failed = self.unremovable[row] = failed._replace(until=until)
            if not failed or failed.until <= now:
                due.append(row)
        return due

    def next_test(self, rows: list[int], version: int) -> int:
        """Return the earliest time at which a repeated test of these rows could end otherwise."""
        failed = filter(None, map(self.unremovable.get, rows))
        times = (
            f.until if f.version != version else max(f.until, f.blocker.until + 1) for f in failed
        )
        return min(times, default=NEVER)

    def update(self, rows: list[int], destinations: Ints, now: int, version: int) -> bool:
        """Test the rows one after another on the snapshot. Return whether all had their turn."""
        earlier, self.unneeded = self.unneeded, {}
        flags, pods_on, to_move = self._flags, self._cluster.pods_on, self._blockers.to_move
        parallelism = flags.max_scale_down_parallelism
        loops = max(1, flags.scale_down_unneeded_time // flags.scan_interval)
        most = min(len(earlier) + 2 * parallelism, parallelism * (loops + 1))
        charged: Counter[str] = Counter()
        place = {row: at for at, row in enumerate(earlier)}
        for row in sorted(
            rows, key=lambda r: (bool(to_move(pods_on[r])), place.get(r, len(place)))
        ):
            if len(self.unneeded) >= most:
                return most == len(earlier)
            before = earlier.get(row)
            others = destinations[destinations != row]
            found = self.test(row, others, charged, before.removal.moves if before else {})
            if isinstance(found, Blocker):
                until = now + flags.unremovable_node_recheck_timeout
                self.unremovable[row] = Unremovable(until, found, version)
            else:
                self.unremovable.pop(row, None)
                self.unneeded[row], destinations = (
                    Unneeded(before.since if before else now, found),
                    others,
                )
        return True

    def test(
        self, row: int, destinations: Ints, charged: Counter[str], hints: dict[Pod, int]
    ) -> Removal | Blocker:
        """Try to move a node's pods. If all fit, that stays in the snapshot and in `charged`."""
        snapshot, blockers = self._snapshot, self._blockers
        pods = blockers.to_move(map(snapshot.original, self._cluster.pods_on[row]))
        if blocker := blockers.first(pods, charged):
            return blocker
        moving = [pod for pod in pods if pod.annotations.get(SAFE_TO_EVICT) != "on-completion"]
        mark, moves, last = snapshot.mark(), {}, -1
        snapshot.empty(row, TO_BE_DELETED)
        for pod in moving:
            last = moves[pod] = snapshot.place(pod, destinations, last, hints.get(pod, -1))
            if last < 0:
                snapshot.revert(mark)
                return Blocker(pod, "fits no other node")
        snapshot.remove(row)
        charged += blockers.budgets_of(moving)
        return Removal(moves, len(moving) < len(pods))
