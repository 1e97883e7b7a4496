"""How the kinds that behave like a Deployment replace their pods, in a Deployment's terms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from sim.objects.decoding import decode
from sim.objects.kinds.operators.cursor import Cursor
from sim.objects.kinds.policy import Portion
from sim.objects.values.duration import SECOND


class Strategy(NamedTuple):
    """A Deployment's `spec.strategy`, and what that cannot say."""

    fields: dict[str, Any]
    # If this is set, all old pods stay until all new ones have been available for so long.
    overlap: int | None = None
    unmodelled: tuple[str, ...] = ()  # A rollout does not follow the fields at these paths.


def _portion(parent: Cursor, field: str, absent: str) -> Portion:
    given = parent.at(field)
    return decode(absent if given.data is None else given.data, Portion, "", given.field)


def _rolling(surge: object, unavailable: object) -> dict[str, Any]:
    return {"rollingUpdate": {"maxSurge": str(surge), "maxUnavailable": str(unavailable)}}


def _set_among(parent: Cursor, *paths: str) -> tuple[str, ...]:
    return tuple(parent.at(path).field for path in paths if parent.at(path).data)


def _rollout(spec: Cursor) -> Strategy:
    canary, blue_green = spec.at("strategy.canary"), spec.at("strategy.blueGreen")
    unmodelled = _set_among(canary, "steps", "antiAffinity")
    unmodelled += _set_among(blue_green, "autoPromotionSeconds", "antiAffinity")
    if blue_green.at("autoPromotionEnabled").data is False:
        unmodelled += (blue_green.at("autoPromotionEnabled").field,)
    # With a traffic router, the stable pods stay at full size so that traffic can go back to them.
    routed = canary.at("trafficRouting").data and not canary.at("dynamicStableScale").data
    if routed or blue_green.data is not None:
        delay = (canary if routed else blue_green).number("scaleDownDelaySeconds", 30)
        return Strategy(_rolling("100%", 0), delay * SECOND, unmodelled)
    limits = (_portion(canary, field, "25%") for field in ("maxSurge", "maxUnavailable"))
    return Strategy(_rolling(*limits), None, unmodelled)


def _clone_set(spec: Cursor) -> Strategy:
    update, replicas = spec.at("updateStrategy"), spec.number("replicas")
    if update.at("rollingUpdate").data:  # In v1beta1, the fields are one level down.
        update = update.at("rollingUpdate")
    surge = _portion(update, "maxSurge", "0").of(replicas, round_up=True)
    unavailable = _portion(update, "maxUnavailable", "20%").of(replicas, round_up=not surge)
    unmodelled = _set_among(update, "partition", "paused")
    for field in ("type", "podUpdatePolicy"):
        if str(update.at(field).data).startswith(("InPlace", "OnDelete")):
            unmodelled += (update.at(field).field,)
    return Strategy(_rolling(surge, unavailable), None, unmodelled)


def _deployment_config(spec: Cursor) -> Strategy:
    strategy = spec.at("strategy")
    hooks = [f"{p}Params.{h}" for p in ("rolling", "recreate") for h in ("pre", "mid", "post")]
    unmodelled = _set_among(strategy, "customParams", "resources", *hooks)
    if strategy.at("type").data == "Recreate":
        return Strategy({"type": "Recreate"}, None, unmodelled)
    params = strategy.at("rollingParams")
    # If only one limit is given, and it is not 0, the other is 0.
    given = params.given("maxSurge", "maxUnavailable").values()
    absent = "0" if any(str(value).rstrip("%") != "0" for value in given) else "25%"
    limits = (_portion(params, field, absent) for field in ("maxSurge", "maxUnavailable"))
    return Strategy(_rolling(*limits), None, unmodelled)


STRATEGIES: dict[str, Callable[[Cursor], Strategy]] = {
    "Rollout": _rollout,
    "CloneSet": _clone_set,
    "DeploymentConfig": _deployment_config,
}
