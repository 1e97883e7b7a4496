"""PodLifeTime, which evicts the pods that are older than a limit."""

from __future__ import annotations

from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.descheduler.kinds import Args
from sim.tiers.descheduler.one_pass import Pass
from sim.tiers.descheduler.protections import owner_name

_STARTING = ("Pending", "ContainerCreating", "PodInitializing")


def lifetime(current: Pass, args: Args) -> None:
    if args.conditions or args.exit_codes:  # No container ever exits with a code here.
        return
    seconds = args.max_pod_life_time_seconds
    limit = 0 if seconds is None else (seconds + 1) * SECOND
    old = []
    for shape in current.shapes(args):
        if args.owner_kinds.allow("Job" if shape.template.of_row else owner_name(shape)[0]):
            for pod in current.evictable(shape):
                if args.states and not _is_in(pod, args.states):
                    continue
                if pod.created + limit <= current.ages_at:
                    old.append(pod)
                else:
                    current.revisit(shape.namespace, pod.created + limit)
    for pod in sorted(current.shuffled(old), key=lambda pod: pod.created // SECOND):
        current.evict(pod)


def _is_in(pod: Pod, states: tuple[str, ...]) -> bool:
    return any(
        state in states for state in (_STARTING if pod.ready_since == NEVER else ["Running"])
    )
