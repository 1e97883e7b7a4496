"""A plan in words and small tables, and its HTML report."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from sim.engine.timeline import MOST_OF_THE_ROWS
from sim.inputs.scenario.values import HOURS_IN_MONTH
from sim.objects.meta import ZONE
from sim.results.blocks import Block, Chapter, Note, Picture, Summary, Table
from sim.results.facts import Facts
from sim.results.metrics.paths import unit_of
from sim.results.metrics.requirements import Requirement
from sim.results.report import findings, run_page
from sim.results.report.console import MOST_ROWS, first_names, first_study_rows
from sim.results.report.page import page
from sim.results.report.text import NOTHING, duration, in_unit, money, percent, verdict
from sim.studies.plan.headline import autoscaled, headline, priced_sizes, sizes_of
from sim.studies.plan.points import label_of
from sim.util.text import and_more, counted, printable

_SEEDS_VARY = {
    "input": "the input",
    "tie-breaks": "only the scheduler's tie-breaks",
    "nothing": "nothing, since the input is fixed and ties are not drawn",
}
_AVAILABILITY_HINT = (
    "Replicas go down with their nodes, however many others there are:"
    " spread them more evenly, or over more zones."
)


def overview(summary: Summary) -> tuple[Note, list[Chapter]]:
    """Give the headline and the chapters that a terminal or a notebook shows."""
    parts = (_question, _beside_today, _types, _opening, _pools, _curve, _remarks)
    return headline(summary), [Chapter("", list(part(summary))) for part in parts]


def report(summary: Summary, facts: Facts, run: Summary) -> str:
    """Make the HTML page. `facts` and `run` are from the worst run at the size that is shown."""
    from sim.studies.plan import plots as plan_plots

    curve = Picture.of(plan_plots.curve(summary), "Waiting and each requirement against cost")
    shown = summary["shown"]
    which = f"The rest of this page shows one run with {sizes_of(shown)}{_origin(shown)}"
    parts = (_question, _beside_today, _types, _opening, _pools, _remarks)
    sections = [
        Chapter("", [block for part in parts for block in part(summary)]),
        Chapter("Other sizes", [curve, *_curve(summary)]),
        Chapter("The worst run", [Note(f"{which}: {findings.period(run)}."), *_moves(summary)]),
        *run_page.chapters_of(facts, run),
    ]
    return page(headline(summary), sections)


def _takes_nodes_away(summary: Summary) -> bool:
    sized = [pool for pool in summary["pools"].values() if pool["sized"]]
    return bool(summary["types"]) or any(pool["nodes"] < (pool["today"] or 0) for pool in sized)


def _moves(summary: Summary) -> Iterator[Block]:
    if _takes_nodes_away(summary):
        yield Note(
            "The run takes today's nodes away at time 0, with no drain. Replicas that are down at"
            " its start are no risk of the plan: `schedsim upgrade` tells what a move costs."
        )


def _question(summary: Summary) -> Iterator[Block]:
    asked = summary["question"]
    conditions = [
        asked["load"] and f"at {asked['load']:g} times the load",
        asked["traffic"] and f"at up to {asked['peak_traffic']:.3g} times the traffic",
        asked["lose_zone"] and "without any one zone",
        asked["lose_nodes"] and f"without the {counted(asked['lose_nodes'], 'largest node')}",
        asked["grow_quotas"] and "if quotas grow with the nodes",
    ]
    meet = " and meet the requirements" if summary["requirements"] else ""
    question = f"How many nodes in {first_names(asked['pools'])} run every pod{meet}"
    yield Note(", ".join([question, *filter(None, conditions)]) + "?", "quiet")


def _beside_today(summary: Summary) -> Iterator[Block]:
    today, shown, currency = summary["today"], summary["shown"], summary["currency"]
    if not summary["pools"]:
        return
    rows = [("Nodes", *(f"{n:,}" for n in (today["nodes"], shown["nodes"])))]
    changes = [f"{shown['nodes'] - today['nodes']:+,}"]
    if None not in (costs := (today["cost_per_hour"], shown["cost_per_hour"])):
        for period, hours in (("an hour", 1), ("a month", HOURS_IN_MONTH)):
            rows.append((f"{currency} {period}", *(money(cost * hours) for cost in costs)))
            changes.append(f"{(costs[1] - costs[0]) * hours:+,.2f}")
    head = "plan" if summary["met"] else "nearest"
    yield Table(
        ("", "today", head, "change"), [(*r, c) for r, c in zip(rows, changes, strict=True)]
    )
    sized = [pool for pool in summary["pools"].values() if pool["sized"]]
    if (
        len(sized) == 1
        and 0 < (sized[0]["today"] or 0) < sized[0]["nodes"]
        and not summary["types"]
    ):
        yield Note("Today's nodes are not enough.")
    asked = summary["question"]
    if scaled := autoscaled(summary):
        yield Note(
            f"The nodes and cost of {first_names(scaled)} are those at the autoscaler's peak. The"
            " plan has the fewest fixed nodes that it takes, and more of them may cost less in"
            " all. To plan without the autoscaler, give its pools `autoscale: false`.",
            "warning",
        )
    if asked["share_of_rows"] < MOST_OF_THE_ROWS:
        text = "The later jobs may need more nodes. Before you buy, plan again without `until`."
        yield Note(text, "warning")
    if summary["hpas"]["count"] and not (asked["traffic"] or asked["load"] or summary["cases"]):
        text = "This size is for the present replicas, with no peak of traffic and no failure"
        yield Note(f"{text}. To plan for those, add --traffic and --lose-zone.", "warning")
    others = [name for name, pool in summary["pools"].items() if not pool["sized"] and pool["peak"]]
    if others and _takes_nodes_away(summary):
        peaks = {name: summary["pools"][name]["peak"] for name in others}
        fullest = sorted(peaks, key=peaks.__getitem__, reverse=True)
        names = first_names([f"{name} to {percent(peaks[name])}" for name in fullest])
        yield Note(
            "This size counts on the room in the other pools, to which pods move where their rules"
            f" allow it. They fill up: {names}. A nodeSelector keeps pods in one pool.",
            "warning",
        )
    for name, factor in summary["quota_factors"].items():
        yield Note(f"Each quota of {printable(name, 60)} is {factor:.2f} times today's.")
    for name, pool in summary["pools"].items():
        if pool["sized"] and pool["peak"]:
            free = f"{percent(1 - pool['peak'])} of its {pool['limiting_resource']}"
            yield Note(f"Margin: at its fullest, {printable(name, 60)} has {free} free.")


def _types(summary: Summary) -> Iterator[Block]:
    rows = []
    for row in summary["types"]:
        cost, unused = row["cost_per_hour"], row["unused"] or {}
        cells = (
            NOTHING if row["nodes"] is None else f"{row['nodes']:,}",
            money(cost),
            money(cost and cost * HOURS_IN_MONTH),
            row["limiting_resource"] or NOTHING,
            ", ".join(f"{name} {percent(share)}" for name, share in list(unused.items())[:3]),
        )
        notes = [row["architecture"], "today's" if row["is_todays"] else ""]
        said = ", ".join(filter(None, [*notes, "" if row["met"] else "no plan"]))
        rows.append((row["type"] + (f" ({said})" if said else ""), *cells))
    if rows:
        cost = f"{summary['currency']} an hour"
        yield Table(("Type", "nodes", cost, "a month", "limited by", "unused"), rows, (0, 4, 5))
    priced = [row for row in summary["types"] if row["met"] and row["cost_per_hour"] is not None]
    for row in (row for row in priced[1:] if row["is_todays"]):
        saving = money((row["cost_per_hour"] - priced[0]["cost_per_hour"]) * HOURS_IN_MONTH)
        yield Note(
            f"The change of type saves {saving} {summary['currency']} a month. The rest of the"
            " change beside today comes from the number of nodes."
        )


def _stays_down(row: Summary) -> str:
    name, reason = printable(row["workload"], 100), printable(row["reason"], 200)
    loss = f"loses {counted(row['pods'], 'pod')}"
    if row["desired"]:
        loss = f"keeps {max(0, row['desired'] - row['pods']):,} of {row['desired']:,}"
    return f"{name} {loss}: {reason}" + (f", with {_case(row['case'])}" if row["case"] else "")


def _opening(summary: Summary) -> Iterator[Block]:
    shown, largest = summary["shown"], summary["curve"][-1]
    if not (shown["enough"] and summary["pools"]):  # There was no search.
        if largest["sizes"] == shown["sizes"]:
            yield Note(f"With {sizes_of(shown)}:")
        else:
            yield Note(f"With {sizes_of(shown)}, and no better with {sizes_of(largest)}:")
    elif summary["unhelped"] and not summary["out_of_reach"]:
        yield Note("More of these nodes do not help:")
    elif not summary["met"]:
        yield Note(f"The rest takes {priced_sizes(summary)}:")
    for row in summary["unhelped"][:MOST_ROWS]:
        yield Note(f"{_blocked(row)}: {first_names(row['names'], row['pods'])}", "bad")
        if row["message"]:
            yield Note(printable(row["message"], 400), "quiet")
    for row in summary["stay_down"][:MOST_ROWS]:
        yield Note(_stays_down(row), "warning")
    if more := and_more(len(summary["stay_down"]) - MOST_ROWS, "{}"):
        yield Note(more, "warning")
    if down := summary["down_in_a_loss"]:
        count, names = counted(len(down), "workload"), first_names(list(down), most=MOST_ROWS)
        longest = duration(max(down.values()))
        yield Note(
            f"In the worst loss, {count} had no ready replica for up to {longest}. That is with the"
            " lost nodes deleted at once: if they only fail, add at least five minutes. These need"
            f" replicas elsewhere, and not more nodes: {names}.",
            "warning",
        )
    if shortfalls := summary["hpas"]["shortfalls"]:
        names = first_names([f"{name} ({short:,})" for name, short in shortfalls.items()])
        replicas = counted(sum(shortfalls.values()), "replica")
        text = f"No room is planned for {replicas} that HPAs want beyond their maxReplicas: {names}"
        yield Note(f"{text}. Raise those caps to plan for all of the traffic.", "warning")
    for row in summary["requirements"]:
        word = "Met" if row["met"] else "Missed"
        where = _origin(row) if row["value"] is not None else ""
        yield Note(f"{word}: {verdict(row)}{where}", "good" if row["met"] else "bad")
        if row["requirement"].startswith("availab") and row["case"] and not row["met"]:
            yield Note(_AVAILABILITY_HINT)
    if summary["out_of_reach"] and shown["waited_for"]:
        yield Note(f"The main cause of waiting there: {printable(shown['waited_for'], 200)}")
    vary = _SEEDS_VARY[summary["seeds_vary"]]
    text = f"Figures are the worst of {counted(summary['seeds'], 'seed')}; seeds vary {vary}."
    if cases := summary["cases"]:
        text += f" The cases: {first_names([_case(each) for each in cases], most=6)}."
    yield Note(text, "quiet")


def _pools(summary: Summary) -> Iterator[Block]:
    def row(name: str, today: str, part: Summary) -> tuple[str, ...]:
        limit = part["limiting_resource"] or NOTHING
        cost, peak = money(part["cost_per_hour"]), percent(part["peak"])
        return name, today, f"{part['nodes']:,}", cost, limit, peak

    rows, pools = [], summary["pools"]
    for name, pool in sorted(pools.items(), key=lambda pair: not pair[1]["sized"]):
        today = NOTHING if pool["today"] is None else f"{pool['today']:,}"
        state = "autoscaled, at its peak" if pool["scaled"] else "same nodes"
        rows.append(row(name if pool["sized"] else f"{name} ({state})", today, pool))
        if pool["sized"]:
            rows += [row(f"{name} in {zone}", "", part) for zone, part in pool["zones"].items()]
    if len(pools) > 1:
        rows += [row(f"zone {zone}", "", part) for zone, part in summary["zones"].items()]
    if rows:
        header = ("Pool", "today", "nodes", "cost an hour", "limiting resource", "its peak")
        yield from first_study_rows(Table(header, rows, (0, 4)), 3 * MOST_ROWS)
    for name, pool in pools.items():
        if pool["one_fewer"]:
            yield Note(f"With one {name} node fewer: {_why_not_enough(pool['one_fewer'], summary)}")


def _why_not_enough(point: Summary, summary: Summary) -> str:
    if point["blocked"]:
        return _blocked(point["blocked"][0])
    for row in point["requirements"]:
        if not row["met"] and row["requirement"] not in summary["out_of_reach"]:
            cause = (
                f"; the cause that grows most: {point['waited_for']}" if point["waited_for"] else ""
            )
            return f"it misses {verdict(row)}{_origin(row)}{cause}"
    if point["given_up"]:
        return printable(point["given_up"][0], 200)
    return "a failure leaves no node up"


def _blocked(row: Summary) -> str:
    reason = printable(row["reason"], 200)
    return f"{counted(row['pods'], 'pod')} {row['state']} ({reason}){_origin(row)}"


def _origin(row: Summary) -> str:
    return f" on seed {row['seed']}" + (f" with {_case(row['case'])}" if row["case"] else "")


def _case(name: str) -> str:
    return re.sub(f"{re.escape(ZONE)}=([^,]*)", r"zone \1 down", name)


def _curve(summary: Summary) -> Iterator[Block]:
    points = summary["curve"]
    paths = [Requirement.parse(row["requirement"]).path for row in summary["requirements"]][:3]
    priced = points[0]["cost_per_hour"] is not None
    add_latency = not any(path.startswith("latency") for path in paths)
    header = list(points[0]["sizes"])
    if priced:
        header.append("cost an hour")
    if add_latency:
        header.append("latency.p99")
    header += [*paths, "never placed", ""]
    rows = []
    for point in points:
        cells = [f"{size:,}" for size in point["sizes"].values()]
        if priced:
            cells.append(money(point["cost_per_hour"]))
        if add_latency:
            cells.append(duration(point["latency"]["p99"]))
        for path, row in zip(paths, point["requirements"], strict=False):
            cells.append(in_unit(row["value"], unit_of(path)))
        label = label_of(point, summary)
        if label.startswith("meets") and summary["curve_case"]:
            label += " in one case"
        rows.append((*cells, f"{point['never_placed']:,}", label))
    yield Table(tuple(header), rows, (len(header) - 1,))
    if case := summary["curve_case"]:
        yield Note(f"The other sizes were run in one case, the plan's worst: {_case(case)}.")


def _remarks(summary: Summary) -> Iterator[Block]:
    by_reason = defaultdict(list)
    for row in summary["set_aside"]:
        by_reason[row["reason"]].append(row["pod"])
    for reason, pods in list(by_reason.items())[:MOST_ROWS]:
        text = "Set aside, as pending already and beyond the help of these nodes"
        yield Note(f"{text} ({printable(reason, 200)}): {first_names(pods)}", "warning")
    for warning in summary["warnings"]:
        yield Note(f"Warning: {warning}", "warning")
