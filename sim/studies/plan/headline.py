"""The first line of a plan: its answer, and whatever makes that less than it seems."""

from __future__ import annotations

from sim.engine.timeline import MOST_OF_THE_ROWS
from sim.results.blocks import Note, Summary
from sim.results.report.console import first_names
from sim.results.report.text import duration, money, percent
from sim.studies.plan.points import REFUSED_BY_QUOTA
from sim.util.text import counted, printable


def sizes_of(point: Summary) -> str:
    """Describe a point's sizes, as in `12 general and 1 gpu nodes`."""
    *most, last = (f"{size:,} {printable(name, 60)}" for name, size in point["sizes"].items())
    one = list(point["sizes"].values()) == [1]
    listed = f"{', '.join(most)} and {last}" if most else last
    return f"{listed} node{'' if one else 's'}"


def headline(summary: Summary) -> Note:
    """Give the answer, with whatever makes it less than it seems."""
    answer, asked, doubts = _answer(summary), summary["question"], []
    if scaled := autoscaled(summary):
        doubts.append(f"an autoscaler adds the rest to {first_names(scaled)}")
    if down := len(summary["stay_down"]):
        doubts.append(f"{counted(down, 'workload')} still {'loses' if down == 1 else 'lose'} pods")
    if down := len(summary["down_in_a_loss"]):
        doubts.append(f"a loss takes {counted(down, 'workload')} down for a time")
    if capped := len(summary["hpas"]["shortfalls"]):
        doubts.append(f"{capped:,} of {counted(summary['hpas']['count'], 'HPA')} hit maxReplicas")
    if asked["share_of_rows"] < MOST_OF_THE_ROWS:
        share = percent(asked["share_of_rows"])
        doubts.append(f"sized on the first {duration(asked['until'])}, with {share} of the jobs")
    if not doubts:
        return answer
    return Note(
        "; ".join([answer.text, *doubts]), answer.tone if answer.tone == "bad" else "warning"
    )


def autoscaled(summary: Summary) -> list[str]:
    return [name for name, pool in summary["pools"].items() if pool["scaled"]]


def _answer(summary: Summary) -> Note:
    if summary["met"]:
        return Note(f"Plan: {priced_sizes(summary)}")
    if pods := sum(row["pods"] for row in summary["unhelped"]):
        if summary["pools"] and summary["shown"]["enough"] and not summary["out_of_reach"]:
            by_quota = all(row["state"] == REFUSED_BY_QUOTA for row in summary["unhelped"])
            which = counted(pods, "pod") + " that quotas refuse" * by_quota
            return Note(f"Plan for all but {which}: {priced_sizes(summary)}", "bad")
        return Note(f"No plan: more of these nodes do not help {counted(pods, 'pod')}", "bad")
    if out_of_reach := summary["out_of_reach"]:
        return Note(f"No plan: more of these nodes do not meet {' or '.join(out_of_reach)}", "bad")
    if missed := [row["requirement"] for row in summary["requirements"] if not row["met"]]:
        return Note(f"No plan: the cheapest size that is enough misses {missed[0]}", "bad")
    return Note("No plan: at every size, a failure leaves no node up", "bad")


def priced_sizes(summary: Summary) -> str:
    point = summary["shown"]
    cost, total, text = point["cost_per_hour"], point["nodes"], sizes_of(point)
    if summary["types"]:
        best, *others = summary["types"]
        text += f" of {printable(best['type'], 60)}"
        if best["architecture"] and any(o["architecture"] != best["architecture"] for o in others):
            text += f" ({printable(best['architecture'], 20)})"
    if total != sum(point["sizes"].values()):
        text += f", {total:,} in all"
    if cost is None:
        return text
    text += f", for {money(cost)} {summary['currency']} an hour"
    if today := summary["today"]["cost_per_hour"]:
        text += f" (today {money(today)})"
    return text
