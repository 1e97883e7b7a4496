"""The hook through which a job asks whether it may start.

Controllers call `Store.admission_hook`, and Kueue puts its own hook there, so neither imports
the other. A queued job's controller calls `submit`, then `expect_pod` for each pod that it
wants, `make` whenever the job is admitted, and `release` at the end.
"""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

from sim.objects.meta import Find, KubeObject
from sim.objects.pods.pod import AdmissionRequest, Pod


class Answer(Enum):
    """What the hook says to a job that is submitted."""

    FREE = auto()  # Nothing queues the job, so it starts at once.
    QUEUED = auto()
    COVERED = auto()  # The job's owner is queued, and the owner's pods stand for the job's.


# This is the outcome of a pod that had no node when its job was evicted. It is expected again.
RECALLED = "recalled"


class AdmissionHook:
    """The default hook, which lets every job start at once."""

    active = False

    def check(self, job: KubeObject, find: Find) -> None:
        """Raise ValueError if an admission webhook would refuse the job."""

    def applied(self, objects: Sequence[Any]) -> None:
        """Note the objects of one input, in the order in which it listed them."""

    def submit(self, request: AdmissionRequest) -> Answer:
        """Queue the job if the hook manages it. Only a QUEUED request comes to the hook again."""
        return Answer.FREE

    def update(self, request: AdmissionRequest) -> None:
        """Read the request again, because its labels, source or pod sets may have changed."""

    def expect_pod(self, request: AdmissionRequest, pod: Pod, pod_set: int) -> None:
        """Start the wait of a pod that the job will make once it is admitted."""

    def create_pods(self, request: AdmissionRequest, most: int | None = None) -> list[Pod]:
        """Create the expected pods that the job's admission allows, up to `most`. Return them."""
        return []

    def withdraw(self, request: AdmissionRequest, keep: Sequence[int]) -> list[Pod]:
        """Withdraw the expected pods beyond `keep[i]` in each pod set `i`, and return them."""
        return []

    def preview(self, pod: Pod) -> Pod:
        """Return the pod, or a copy of it with the flavors that its job is most likely to get."""
        return pod

    def shrink(self, request: AdmissionRequest, pod_set: int, size: int) -> None:
        """Note that a pod set will never again need more than `size` pods."""

    def release(self, request: AdmissionRequest, finished: bool) -> None:
        """Forget a job that has finished or was deleted, and free its quota."""
