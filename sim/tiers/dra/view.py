"""What users' plugins see of devices: amounts by class, and GPUs under their resource's name."""

from __future__ import annotations

from collections.abc import Iterable

from sim.cluster.state import NodeDevices
from sim.objects.pods.pod import Amounts
from sim.objects.values.quantity import GPU
from sim.tiers.dra.hardware import FULL, Hardware
from sim.tiers.dra.requests import DeviceClaim

_NO_DEVICES = NodeDevices(Amounts(), Amounts(), ())


class DeviceView:
    """The reader of those amounts. Nodes whose devices are in the same state share the answer."""

    def __init__(self, hardware: Hardware) -> None:
        self._hardware = hardware
        self._version = -1
        self._by_state: dict[int, NodeDevices] = {}

    def of_nodes(self, rows: Iterable[int]) -> list[NodeDevices]:
        """Return each node's devices. Those that are reserved for a pod are not free."""
        self._hardware.refresh()
        if self._version != self._hardware.version:
            self._version, self._by_state = self._hardware.version, {}
        states, known = self._hardware.inventory.state_of, self._by_state
        return [
            known.get(state := states.item(row)) or known.setdefault(state, self._of_node(row))
            for row in rows
        ]

    def claimed(self, claims: Iterable[DeviceClaim]) -> Amounts:
        """Count the devices that the first option of each request asks for.

        A request for all devices counts as one, which is the least that it takes.
        """
        self._hardware.refresh()
        amounts, layouts = Amounts(), self._hardware.layouts.values()
        for request in (request for claim in claims for request in claim.requests):
            option = request.options[0][1]
            name, count = option.device_class_name, option.count or 1
            amounts[name] += count
            sizes = [each.smallest[name] * each.gpus for each in layouts if name in each.smallest]
            if any(sizes) and not option.admin_access:
                amounts[GPU] += count * int(FULL * min(filter(None, sizes))) / FULL
        return amounts

    def _of_node(self, row: int) -> NodeDevices:
        hardware = self._hardware
        allocatable, free, gpus = Amounts(), Amounts(), []
        for visible in hardware.inventory.visible_pools[row]:
            reached = {device for device, reachable in visible.devices if reachable}
            for unit in hardware.units.get(visible.pool, ()):
                if reached.isdisjoint(unit.devices):
                    continue
                layout, reading = unit.layout, unit.read(hardware.inventory.uses.get)
                for name, amount in layout.capacity.items():
                    allocatable[name] += amount / FULL
                    free[name] += reading.free[name] / FULL
                if layout.gpus:
                    gpus.append(int((FULL - reading.share) * layout.gpus))
                    allocatable[GPU] += int(FULL * layout.gpus) / FULL
                    free[GPU] += gpus[-1] / FULL
        return NodeDevices(allocatable, free, tuple(gpus)) if allocatable else _NO_DEVICES
