"""Options that several commands take together, and that reach the library as keywords."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from sim.cli import options as o
from sim.objects.errors import InputError

Keywords = dict[str, Any]


@dataclass(frozen=True)
class Group:
    """Marks a command's parameter as the result of `read`, whose own parameters are options."""

    read: Callable[..., Keywords]
    without: tuple[str, ...] = ()

    @property
    def options(self) -> list[inspect.Parameter]:
        return [each for each in _parameters(self.read) if each.name not in self.without]


def experiment(
    until: o.Until = None,
    warm_up: o.WarmUp = None,
    load: o.Load = None,
    repack: o.Repack = False,
    plugin: o.PluginFiles = None,
    recommender: o.RecommenderAddress = None,
    allow_python: o.AllowPython = False,
    skip_plugin: o.SkipPlugins = None,
    tie_break: o.Ties = None,
    victims: o.VictimFate = None,
) -> Keywords:
    """Only what was given, so that a scenario's own values stand."""
    plugins: list[Any] = list(plugin or ())
    if recommender is not None:
        from sim.tiers.multicluster.fleet.recommender import Recommender

        plugins.append(Recommender(recommender))
    return _given(
        until=until,
        warm_up=warm_up,
        load=load,
        repack=repack or None,
        plugins=plugins,
        allow_python=allow_python or None,
        settings=_given(
            tieBreak=tie_break and tie_break.value,
            victims=victims and victims.value,
            skipPlugins=skip_plugin or None,
        ),
    )


def sweep(
    workers: o.Workers = None,
    dask: o.Dask = None,
    cache: o.Cache = None,
    no_cache: o.NoCache = False,
) -> Keywords:
    if cache and no_cache:
        raise InputError("give --cache or --no-cache, not both")
    return {"workers": workers, "dask": dask, "cache": cache or not no_cache}


ExperimentOptions = Annotated[Keywords, Group(experiment)]
SweepOptions = Annotated[Keywords, Group(sweep)]


def spelt_out(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer needs it, with a parameter for each option of its groups."""
    groups: dict[str, Group] = {}
    parameters: list[inspect.Parameter] = []
    for each in _parameters(command):
        mark = get_args(each.annotation)[-1]
        if isinstance(mark, Group):
            groups[each.name] = mark
        parameters += mark.options if isinstance(mark, Group) else [each]

    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group.read(**{each.name: given.pop(each.name) for each in group.options})
        command(**given)

    call.__name__, call.__doc__ = command.__name__, command.__doc__
    vars(call)["__signature__"] = inspect.Signature(parameters)
    return call


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    found = inspect.signature(function, eval_str=True).parameters.values()
    return [each.replace(kind=each.KEYWORD_ONLY) for each in found]


def _given(**values: Any) -> Keywords:
    return {name: value for name, value in values.items() if value is not None}
