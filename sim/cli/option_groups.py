"""Options that several commands take together, and that reach the library as keywords."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from sim.cli.options import (
    AllowPython,
    Cache,
    Dask,
    Kubernetes,
    Load,
    NoCache,
    PluginFiles,
    RecommenderAddress,
    Repack,
    SkipPlugins,
    Ties,
    Traffic,
    Until,
    VictimFate,
    WarmUp,
    Workers,
)
from sim.objects.errors import InputError

Keywords = dict[str, Any]


@dataclass(frozen=True)
class OptionGroup:
    """Marks a command's parameter as standing for several options.

    The options are the parameters of `read`, less those in `without`. The command gets what
    `read` returns.
    """

    read: Callable[..., Keywords]
    without: tuple[str, ...] = ()

    @property
    def options(self) -> list[inspect.Parameter]:
        return [each for each in _parameters(self.read) if each.name not in self.without]


def experiment_options(
    until: Until = None,
    warm_up: WarmUp = None,
    load: Load = None,
    traffic: Traffic = None,
    repack: Repack = False,
    plugin: PluginFiles = None,
    recommender: RecommenderAddress = None,
    allow_python: AllowPython = False,
    skip_plugin: SkipPlugins = None,
    kubernetes: Kubernetes = None,
    tie_break: Ties = None,
    victims: VictimFate = None,
) -> Keywords:
    """Make the keywords of `RunOptions`. Only those given are set, so a scenario's values stand."""
    plugins: list[Any] = list(plugin or ())
    if recommender is not None:
        from sim.tiers.multicluster.fleet.recommender import Recommender

        plugins.append(Recommender(recommender))
    return _given(
        until=until,
        warm_up=warm_up,
        load=load,
        traffic=traffic or None,
        repack=repack or None,
        plugins=plugins,
        allow_python=allow_python or None,
        settings=_given(
            kubernetes=kubernetes,
            tieBreak=tie_break and tie_break.value,
            victims=victims and victims.value,
            skipPlugins=skip_plugin or None,
        ),
    )


def sweep_options(
    workers: Workers = None,
    dask: Dask = None,
    cache: Cache = None,
    no_cache: NoCache = False,
) -> Keywords:
    """Make the keywords that say where runs happen, and where they are kept."""
    if cache and no_cache:
        raise InputError("give --cache or --no-cache, not both")
    return {"workers": workers, "dask": dask, "cache": cache or not no_cache}


ExperimentOptions = Annotated[Keywords, OptionGroup(experiment_options)]
SweepOptions = Annotated[Keywords, OptionGroup(sweep_options)]


def with_groups_expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command as typer needs it, with a parameter for each option of its groups."""
    groups: dict[str, OptionGroup] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in _parameters(command):
        mark = get_args(parameter.annotation)[-1]
        if isinstance(mark, OptionGroup):
            groups[parameter.name] = mark
            parameters += mark.options
        else:
            parameters.append(parameter)

    def call(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group.read(**{each.name: given.pop(each.name) for each in group.options})
        command(**given)

    call.__name__, call.__doc__ = command.__name__, command.__doc__
    vars(call)["__signature__"] = inspect.Signature(parameters)
    return call


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    return [each.replace(kind=each.KEYWORD_ONLY) for each in parameters]


def _given(**values: Any) -> Keywords:
    return {name: value for name, value in values.items() if value is not None}
