"""Copies a run's ledger into facts that share nothing with it."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from sim.engine.causes import NEVER_REFUSED, SCHEDULING, Cause
from sim.engine.ledger import NONE, Ledger, Run, summary_node
from sim.engine.ledger_tables import Codes, Table
from sim.engine.timeline import Played
from sim.engine.warnings import is_minor, ranked
from sim.objects.decoding import Labels
from sim.objects.errors import Bias
from sim.objects.kinds.node import Node
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import CPU, GPU, MEMORY, PODS
from sim.objects.values.taints import NOT_READY, UNREACHABLE
from sim.results.facts import (
    TERMINATING,
    About,
    Capacities,
    Delays,
    Displacements,
    Facts,
    Gauges,
    Names,
    PodDevices,
    Pods,
    Preemptions,
    Replicas,
    Requests,
    Shapes,
    Shares,
    Stints,
    Summaries,
    Unplaced,
    Versions,
    Waits,
)
from sim.results.metrics.claimed_gpus import with_claimed_gpus
from sim.results.metrics.cluster_skew import measure_cluster_skew
from sim.results.metrics.jobs.gather import gather_activities, gather_jobs
from sim.results.metrics.skew import measure_skew
from sim.results.metrics.steps import changes, overlaps
from sim.results.section import SECTIONS
from sim.util.arrays import Ints, Numbers

NO_QUEUE = "(none)"


def gather(run: Run) -> Facts:
    """Return the facts of a run so far, with the tables of every tier's section."""
    ledger = run.ledger
    namespaces, queues, pools, zones = Codes[str](), Codes[str](), Codes[str](), Codes[str]()
    workloads, messages = Codes(ledger.workloads), Codes(ledger.messages)
    causes, labels = Codes(ledger.causes), Codes[Labels]()

    traits = list(ledger.traits)
    of_shape = ledger.shapes.columns()["traits"]
    shapes = Shapes(
        _ints(namespaces[each.namespace] for each in traits)[of_shape],
        _ints(workloads[each.workload] for each in traits)[of_shape],
        _ints(queues[each.queue or NO_QUEUE] for each in traits)[of_shape],
        _ints(each.priority for each in traits)[of_shape],
        _ints(labels[each.labels] for each in traits)[of_shape],
    )
    nodes, versions = _versions(ledger, pools, zones, labels)
    resources, requests, capacities = _amounts(ledger, nodes)
    pods, stints = _pods(ledger, versions)
    job_names, jobs, job_of_pod = gather_jobs(ledger, pods)
    pods = pods._replace(job=job_of_pod)
    waits = Waits(**_sorted_by("pod", ledger.waits))
    unplaced = _unplaced(run, pods, waits, causes, messages)

    terminating = _by_pod(ledger.terminations.columns(), "time", len(pods.shape), NEVER)
    activities = gather_activities(ledger, pods, jobs, terminating)
    # A terminating pod still holds its requests, but no longer counts for skew.
    until_terminating = stints._replace(end=np.minimum(stints.end, terminating[stints.pod]))
    outcomes = Codes(ledger.outcomes)
    if (leaving := (terminating != NEVER) & (pods.ended == NEVER)).any():
        pods.outcome[leaving] = outcomes[TERMINATING]
    submitted = np.bincount(of_shape[pods.shape], minlength=len(traits))
    keys, spreads, skews = measure_skew(
        traits, of_shape, submitted, workloads, nodes, versions, until_terminating
    )

    member_keys, cluster_skews = measure_cluster_skew(ledger)
    subjects = Codes(ledger.subjects)
    delays = _delays(run, subjects)

    warnings = ranked([*run.warnings, *ledger.warnings.placed()])
    about = About(
        seed=int(run.seed),
        window=(int(run.window[0]), int(run.window[1])),
        end=int(run.end),
        settled=run.settled,
        requirements=tuple(run.requirements),
        warnings=tuple(map(str, warnings)),
        minor_warnings=sum(map(is_minor, warnings)),
        biases=tuple(str(text) for text in warnings if isinstance(text, Bias)),
        passed_over=dict(sorted(ledger.warnings.passed_over.items())),
        releases=dict(run.releases),
        events=tuple(sorted({(t, word) for t, word in ledger.records[Played] if t <= run.end})),
        given_up=tuple(ledger.warnings.given_up),
    )
    names = Names(
        pods=list(ledger.pod_names),
        nodes=list(ledger.node_names),
        pools=list(pools),
        zones=list(zones),
        resources=resources,
        namespaces=list(namespaces),
        workloads=list(workloads),
        queues=list(queues),
        outcomes=list(outcomes),
        causes=[(cause.tier, cause.text) for cause in causes],
        cause_codes=[cause.code for cause in causes],
        messages=list(messages),
        topology_keys=keys,
        series=[(each.dimension, each.key, each.resource) for each in ledger.series],
        subjects=list(subjects),
        delays=ledger.delay_names + [each.name for each in run.open_waits],
        members=list(ledger.members),
        member_keys=member_keys,
        placements=list(ledger.placements),
        jobs=job_names,
        labels=[dict(each) for each in labels],
        devices=list(ledger.device_lists),
    )
    facts = Facts(
        about=about,
        names=names,
        shapes=shapes,
        requests=requests,
        pods=pods,
        jobs=jobs,
        activities=activities,
        pod_devices=PodDevices(**ledger.pod_devices.columns()),
        unplaced=unplaced,
        versions=versions,
        capacities=capacities,
        stints=stints,
        waits=waits,
        preemptions=Preemptions(**ledger.preemptions.columns()),
        replicas=_replicas(ledger),
        spreads=spreads,
        skews=skews,
        gauges=_gauges(ledger),
        delays=delays,
        summaries=_summaries(ledger, resources, versions),
        shares=Shares(**ledger.shares.columns()),
        displacements=Displacements(**ledger.displacements.columns()),
        cluster_skews=cluster_skews,
        tier_tables={
            type(table): table for section in SECTIONS for table in section.gather(ledger)
        },
    )
    return with_claimed_gpus(facts, ledger)


def _versions(
    ledger: Ledger, pools: Codes[str], zones: Codes[str], labels: Codes[Labels]
) -> tuple[list[Node], Versions]:
    """Cut each node's life into versions, and return the node's object for each as well."""
    ordered = sorted(ledger.node_changes, key=lambda change: change.node)
    node, start = _ints(each.node for each in ordered), _ints(each.time for each in ordered)
    end = _next_times(node, start)
    lasting = [
        (i, change.now)
        for i, change in enumerate(ordered)
        if change.now is not None and start[i] < end[i]
    ]
    kept, nodes = _ints(i for i, _ in lasting), [now for _, now in lasting]
    failure_taints = (NOT_READY, UNREACHABLE)
    return nodes, Versions(
        node[kept],
        start[kept],
        end[kept],
        _ints(pools[each.pool] for each in nodes),
        _ints(zones[each.zone] for each in nodes),
        np.array([each.price for each in nodes], np.float64),
        np.array([each.spec.unschedulable for each in nodes], np.bool_),
        np.array(
            [any(taint.key in failure_taints for taint in each.spec.taints) for each in nodes],
            np.bool_,
        ),
        _ints(ledger.members.get(each.cluster, NONE) for each in nodes),
        _ints(labels[now.metadata.labels] if end[i] == NEVER else NONE for i, now in lasting),
    )


def _amounts(ledger: Ledger, nodes: list[Node]) -> tuple[list[str], Requests, Capacities]:
    """Return the resources in their final order, the shapes' requests and the nodes' capacity."""
    offers = [
        (version, name, amount)
        for version, node in enumerate(nodes)
        for name, amount in node.allocatable.items()
        if amount
    ]
    others = {*ledger.resources, *(name for _, name, _ in offers)} - {CPU, MEMORY, PODS}
    others |= {GPU} if ledger.node_gpus else set()
    resources = [CPU, MEMORY, *sorted(others), PODS]
    code = {name: i for i, name in enumerate(resources)}
    requests = Requests(**ledger.requests.columns())
    recoded = _ints(code[name] for name in ledger.resources)[requests.resource]
    capacities = Capacities(
        _ints(version for version, _, _ in offers),
        _ints(code[name] for _, name, _ in offers),
        _ints(amount for _, _, amount in offers),
    )
    return resources, requests._replace(resource=recoded), capacities


def _pods(ledger: Ledger, versions: Versions) -> tuple[Pods, Stints]:
    """Return a row for each pod, and its stints: its time on a node, cut at each change."""
    submissions, count = ledger.pods.columns(), len(ledger.pods)
    bindings, endings = ledger.bindings.columns(), ledger.endings.columns()
    node = _by_pod(bindings, "node", count, NONE)
    cluster, given = _clusters_of_pods(ledger, submissions["shape"], submissions["submitted"], node)
    pods = Pods(
        shape=submissions["shape"],
        submitted=submissions["submitted"],
        initial=submissions["initial"] != 0,
        bound=_by_pod(bindings, "time", count, NEVER),
        node=node,
        device=_by_pod(bindings, "device", count, NONE),
        ended=_by_pod(endings, "time", count, NEVER),
        outcome=_by_pod(endings, "outcome", count, NONE),
        recorded_wait=_by_pod(ledger.recorded_waits.columns(), "wait", count, NONE),
        cluster=cluster,
        given=given,
        job=np.broadcast_to(NONE, count),
    )
    del submissions, bindings, endings  # With millions of pods, these copies are large.

    pod, shape, start, end = np.arange(count), pods.shape, pods.bound, pods.ended
    if len(ledger.reshapes):
        reshapes = ledger.reshapes.columns()
        pod = np.concatenate([pod, reshapes["pod"]])
        order = np.argsort(pod, kind="stable")
        pod, shape = pod[order], np.concatenate([shape, reshapes["shape"]])[order]
        since = np.concatenate([np.zeros(count, np.int64), reshapes["time"]])[order]
        start, end = np.maximum(start[pod], since), np.minimum(end[pod], _next_times(pod, since))
        pods = pods._replace(shape=shape[np.roll(changes(pod), -1)])
    row, version, start, end = overlaps(
        (pods.node[pod], start, end), (versions.node, versions.start, versions.end)
    )
    return pods, Stints(pod[row], shape[row], version, start, end)


def _unplaced(
    run: Run, pods: Pods, waits: Waits, causes: Codes[Cause], messages: Codes[str]
) -> Unplaced:
    """Find the pods that were never placed, with the last cause and message of each."""
    pod = np.flatnonzero(~pods.placed)
    # A pod that is being tried again is still there for the reason that it was last refused.
    refusals = np.flatnonzero(waits.cause != causes[SCHEDULING])
    last = refusals[np.roll(changes(waits.pod[refusals]), -1)]
    rows = {name: column[last] for name, column in waits._asdict().items()}
    cause = _by_pod(rows, "cause", len(pods.shape), causes[NEVER_REFUSED])
    message = _by_pod(rows, "message", len(pods.shape), messages[""])
    unplaceable = np.zeros(len(pods.shape), np.bool_)
    for number, pending in run.pending.items():
        unplaceable[number] = pending.unplaceable
        if pending.message:
            message[number] = messages[pending.message]
        if pending.cause:
            cause[number] = causes[pending.cause]
    return Unplaced(pod, unplaceable[pod] & (pods.ended[pod] == NEVER), cause[pod], message[pod])


def _replicas(ledger: Ledger) -> Replicas:
    rows = _sorted_by("workload", ledger.replicas)
    last_of_instant = np.roll(changes(rows["workload"], rows["time"]), -1)
    kept = Replicas(**{name: column[last_of_instant] for name, column in rows.items()})
    # Controllers first report after the events of time 0, but what those took must show as a fall.
    lost = np.array([ledger.ready_lost_at_start[name] for name in ledger.workloads], np.int64)
    at = np.flatnonzero((kept.time == 0) & (kept.ready < kept.desired) & (lost[kept.workload] > 0))
    before = kept._replace(ready=kept.ready + lost[kept.workload])
    return Replicas(*(np.insert(a, at, b[at]) for a, b in zip(kept, before, strict=True)))


def _gauges(ledger: Ledger) -> Gauges:
    rows, series = _sorted_by("series", ledger.gauges), np.arange(len(ledger.series))
    first = np.searchsorted(rows["series"], series)
    # Every series starts with a row of zeros at time 0.
    rows = {
        name: np.insert(column, first, series if name == "series" else 0)
        for name, column in rows.items()
    }
    last_of_instant = np.roll(changes(rows["series"], rows["time"]), -1)
    return Gauges(**{name: column[last_of_instant] for name, column in rows.items()})


def _delays(run: Run, subjects: Codes[str]) -> Delays:
    ended = run.ledger.delays.columns()
    still_open = [
        (subjects[each.subject], each.start, NEVER, each.gave_up) for each in run.open_waits
    ]
    columns = np.array(still_open, np.int64).reshape(-1, len(Delays._fields)).T
    return Delays(*map(np.concatenate, zip(ended.values(), columns, strict=True)))


def _clusters_of_pods(
    ledger: Ledger, shape: Ints, submitted: Ints, node: Ints
) -> tuple[Ints, Ints]:
    """Return each pod's member cluster and, if that has nodes, when the pod came to it."""
    members = ledger.members
    of_traits = np.array([members.get(each.cluster, NONE) for each in ledger.traits], np.int64)
    cluster = of_traits[ledger.shapes.columns()["traits"]][shape]
    given = np.where(cluster == NONE, NEVER, submitted)
    rows = ledger.handovers.columns()
    cluster[rows["pod"]], given[rows["pod"]] = rows["member"], rows["time"]
    of_node = np.full(len(ledger.node_names) + 1, NONE)
    for name, code in members.items():
        if summary_node(name) in ledger.node_names:
            of_node[ledger.node_names[summary_node(name)]] = code
    return np.maximum(cluster, of_node[node]), given


def _summaries(ledger: Ledger, resources: list[str], versions: Versions) -> Summaries:
    """Return members' resource summaries. Each holds until the next, or the member's first node."""
    ends = np.full(len(ledger.members) + 1, NEVER)
    np.minimum.at(ends, versions.cluster, versions.start)
    until, rows = ends.tolist(), []
    for time, member, _, allocatable, used in reversed(ledger.member_changes):
        if time < until[member]:
            rows += [
                (member, time, until[member], code, allocatable[name], used.get(name, 0))
                for code, name in enumerate(resources)
                if name in allocatable
            ]
            until[member] = time
    return Summaries(*np.array(rows, np.int64).reshape(-1, len(Summaries._fields)).T.copy())


def _sorted_by(name: str, table: Table) -> dict[str, Numbers]:
    columns = table.columns()
    order = np.argsort(columns[name], kind="stable")
    return {key: column[order] for key, column in columns.items()}


def _by_pod(rows: dict[str, Ints], name: str, count: int, missing: int) -> Ints:
    """Return a column's first value for each of `count` pods, or `missing` if it has no row."""
    values = np.full(count, missing)
    values[rows["pod"][::-1]] = rows[name][::-1]  # Going backwards lets the first row win.
    return values


def _next_times(key: Ints, time: Ints) -> Ints:
    """Return the time of each row's successor with the same key, or NEVER."""
    return np.where(np.roll(changes(key), -1), NEVER, np.roll(time, -1))


def _ints(values: Iterable[int]) -> Ints:
    return np.fromiter(values, np.int64)
