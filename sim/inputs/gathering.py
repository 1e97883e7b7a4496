"""Reading whatever is given, and the files that scenarios name. Nothing later opens a file."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from sim.engine.limits import MAX_DEPTH
from sim.inputs.building.events import LoadedEvent, event_time
from sim.inputs.building.loaded_inputs import LoadedInputs, Part, ScenarioOverlay, Variant
from sim.inputs.documents.manifests import NotKubernetesError, in_cluster, unwrap
from sim.inputs.files.contents import STANDARD_INPUT, File, files_in, is_folder, read_file
from sim.inputs.files.parsing import parse
from sim.inputs.files.yaml_text import too_deep
from sim.inputs.notes import Warn
from sim.inputs.recordings.lines import Recording, is_recording, read_recording
from sim.inputs.recordings.replay import replay_parts
from sim.inputs.scenario.fields import EventSpec, TraceSpec, decode_scenario, holds_scenario
from sim.inputs.scenario.values import as_list, plain_data
from sim.inputs.tables import alibaba
from sim.inputs.tables.sheets import Sheet, frame_sheet, read_sheet
from sim.inputs.tables.swf import swf_sheet
from sim.inputs.tables.trace import Trace, known_headers, make_trace
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.util.text import counted

_HERE = Path()
_FOR_RUNS = "cannot be applied or deleted; give it to sim.run"


def is_frame(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


class Gatherer:
    def __init__(self, warn: Warn, only_objects: bool = False) -> None:
        self._warn, self._only_objects = warn, only_objects
        self._contents: dict[str, File | Recording | list[Document]] = {}
        self._named: set[str] = set()  # the files that some scenario has a use for
        self._reading: list[str] = []

    def gather(self, given: Any, depth: int = 0) -> list[Part]:
        if depth > MAX_DEPTH:
            raise too_deep("input")
        if isinstance(given, str | os.PathLike):
            return self._folder(given) if is_folder(given) else self._file(given)
        if isinstance(given, list | tuple):
            return [part for item in given for part in self.gather(item, depth + 1)]
        if isinstance(given, Mapping):
            return self._parts(list(unwrap(dict(given), "manifest", self._warn)), None)
        recipe = getattr(given, "recipe", None)
        if not (isinstance(given, Trace) or isinstance(recipe, LoadedInputs) or is_frame(given)):
            kinds = "a path, a manifest, a scenario, a DataFrame or a list of them"
            raise InputError(f"expected {kinds}, not {type(given).__name__}")
        if self._only_objects:
            raise InputError(f"a table or a scenario {_FOR_RUNS}")
        if is_frame(given):
            return self._table(frame_sheet(given, "DataFrame"))
        return [recipe if isinstance(recipe, LoadedInputs) else given]

    def variant(self, given: Any, source: str, folder: Path = _HERE, field: str = "") -> Variant:
        """A mapping without a kind holds a scenario's fields."""
        if isinstance(given, Mapping) and "kind" not in given:
            return Variant(tuple(self._scenario(dict(given), source, folder, field)))
        parts: list[Part] = []
        for item in as_list(given):
            by_name = field and isinstance(item, str)
            parts += self._named_path(item, folder, source) if by_name else self.gather(item)
        return Variant(tuple(parts))

    def trace(self, given: Any, spec: TraceSpec, where: str, folder: Path = _HERE) -> Trace:
        named = spec.templates | ({} if spec.template is None else {"": spec.template})
        manifests = {name: self._template(each, folder, where) for name, each in named.items()}
        if is_frame(given):
            return make_trace(frame_sheet(given, "DataFrame"), spec, manifests)
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"{where}: expected a path or a DataFrame")
        self._named.add(_key(given))
        content = self._content(given)
        if not isinstance(content, File):
            raise InputError(f"{given}: is not a table")
        trace = make_trace(_sheet(content, spec), spec, manifests)
        return dataclasses.replace(trace, path=_key(given))

    def _content(self, path: str | os.PathLike[str]) -> File | Recording | list[Document]:
        """A table's bytes, a recording, or another file's documents."""
        key = _key(path)
        if key not in self._contents:
            file = read_file(path)
            if is_recording(file):
                self._contents[key] = read_recording(file, self._warn)
            elif file.is_table:
                self._contents[key] = file
            else:
                self._contents[key] = list(unwrap(parse(file, self._warn), file.source, self._warn))
        return self._contents[key]

    def _file(self, path: str | os.PathLike[str]) -> list[Part]:
        content = self._content(path)
        if isinstance(content, File):
            if self._only_objects:
                raise InputError(f"{content.source}: a table {_FOR_RUNS}")
            return self._table(_sheet(content, TraceSpec()), _key(path))
        key = _key(path)
        if isinstance(content, Recording):
            if self._only_objects:
                raise InputError(f"{content.source}: a recording {_FOR_RUNS}")
            return list(replay_parts(content, key))
        if key in self._reading or len(self._reading) >= 20:
            raise InputError(f"{path}: scenarios name each other in a loop, or over 20 deep")
        self._reading.append(key)
        try:
            return self._parts(content, Path(path).expanduser().parent)
        finally:
            self._reading.pop()

    def _folder(self, folder: str | os.PathLike[str]) -> list[Part]:
        paths, passed, scenarios = [], [], {}
        for path in files_in(folder):
            try:
                content = None if _key(path) in self._reading else self._content(path)
            except NotKubernetesError:
                passed.append(path)
                continue
            if isinstance(content, list) and any(map(holds_scenario, content)):
                scenarios[path] = self._file(path)
            elif content is not None:
                paths.append(path)
        if passed:
            what = f"{counted(len(passed), 'file')} with no Kubernetes objects"
            self._warn(f"passed over {what}, such as {passed[0].name}", os.fspath(folder))
        main = [path for path in scenarios if _key(path) not in self._named]
        if len(main) > 1:
            both = f"{main[0].name} and {main[1].name}"
            raise InputError(f"{folder}: holds several scenarios, such as {both}; name one")
        if not (paths or scenarios):
            self._warn("holds no YAML, JSON, CSV or Parquet input", os.fspath(folder))
        # What a scenario names, perhaps as a template or a variant, is not an input besides.
        free = [path for path in paths if not scenarios or _key(path) not in self._named]
        if self._reading:
            self._named.update(map(_key, free))
        parts = [part for path in free for part in self._file(path)]
        return parts + [part for path in main for part in scenarios[path]]

    def _table(self, sheet: Sheet, path: str = "") -> list[Part]:
        if sheet.resembles(alibaba.OPENB_NODES):
            return [alibaba.openb_nodes(sheet)]
        return [dataclasses.replace(make_trace(sheet, TraceSpec(), {}), path=path)]

    def _parts(self, documents: list[Document], folder: Path | None) -> list[Part]:
        """`folder` is where they were read, or None for what was given in code."""
        scenarios = [each for each in documents if holds_scenario(each)]
        if not scenarios:
            return [documents]
        parts: list[Part] = [[each for each in documents if not holds_scenario(each)]]
        for each in scenarios:
            source = "scenario" if folder is None else each.source
            if self._only_objects:
                raise InputError(f"{source}: a scenario {_FOR_RUNS}")
            parts += self._scenario(each.data, source, folder or _HERE)
        return parts

    def _scenario(self, data: Any, source: str, folder: Path, field: str = "") -> list[Part]:
        data = plain_data(data, source)
        scenario = decode_scenario(data, source, field)
        prefix = f"{source}: {field}." if field else f"{source}: "
        if field and scenario.variants:
            raise InputError(f"{prefix}variants: a variant cannot have variants")
        files = as_list(scenario.files)
        parts = [p for name in files for p in self._named_path(name, folder, f"{prefix}files")]
        for cluster, paths in (scenario.clusters or {}).items():
            own = self._objects(paths, folder, f"{prefix}clusters.{cluster}")
            parts.append([in_cluster(each, cluster) for each in own])
        traces = events = None
        if scenario.traces is not None:
            traces = tuple(
                self._listed_trace(each, folder, f"{prefix}traces[{number}]")
                for number, each in enumerate(scenario.traces)
            )
        if scenario.events is not None:
            events = tuple(
                self._event(each, folder, f"{prefix}events[{number}]")
                for number, each in enumerate(scenario.events)
            )
        # Nulls are taken from the data, since in a variant they remove things.
        raw = {name: data.get(name) for name in ("pools", "workloads", "settings", "patch")}
        raw["workloads"] = {
            name: self._with_template(each, folder, f"{prefix}workloads.{name}.template")
            for name, each in (raw["workloads"] or {}).items()
        }
        variants = {
            name: self.variant({} if each is None else each, source, folder, f"variants.{name}")
            for name, each in (data.get("variants") or {}).items()
        }
        plugins = tuple((folder / name).absolute() for name in as_list(scenario.plugins))
        scenario = msgspec.structs.replace(scenario, **raw, variants=None)
        return [
            *parts,
            ScenarioOverlay(source, prefix, scenario, traces, events, variants, plugins),
        ]

    def _path(self, name: str, folder: Path, where: str) -> Path:
        path = folder / os.path.expanduser(name)  # noqa: PTH111 - Path's own raises for ~nobody
        if not name or not os.path.exists(path):  # noqa: PTH110 - as does this for a long name
            raise InputError(f"{where}: {path}: no such file or folder")
        self._named.add(_key(path))
        return path

    def _named_path(self, name: str, folder: Path, where: str) -> list[Part]:
        return self.gather(self._path(name, folder, where))

    def _listed_trace(self, entry: str | TraceSpec, folder: Path, where: str) -> Trace:
        spec = TraceSpec(entry) if isinstance(entry, str) else entry
        if not spec.file:
            raise InputError(f"{where}: missing field `file`")
        return self.trace(self._path(spec.file, folder, f"{where}.file"), spec, where, folder)

    def _objects(self, given: Any, folder: Path, where: str) -> list[Document]:
        documents = []
        for item in as_list(given):
            inline = not isinstance(item, str)
            parts = (
                [list(unwrap(item, where, self._warn))]
                if inline
                else self._named_path(item, folder, where)
            )
            for part in parts:
                if not isinstance(part, list) or any(map(holds_scenario, part)):
                    raise InputError(f"{where}: expected Kubernetes objects")
                documents += part
        return documents

    def _template(self, given: Any, folder: Path, where: str) -> Document:
        if isinstance(given, dict) and "kind" not in given:
            return Document(given | {"kind": "Pod"}, where)
        documents = self._objects(given, folder, where)
        if len(documents) > 1:
            documents = [each for each in documents if _makes_pods(each)]
        if len(documents) != 1:
            problem = f"expected one object with a pod template, not {len(documents)}"
            raise InputError(f"{where}: {problem}")
        return documents[0]

    def _with_template(self, workload: Any, folder: Path, where: str) -> Any:
        if not isinstance(workload, dict) or not isinstance(workload.get("template"), str):
            return workload
        return workload | {"template": self._template(workload["template"], folder, where)}

    def _event(self, spec: EventSpec, folder: Path, where: str) -> LoadedEvent:
        time = event_time(spec, where)
        references: list[str] = []
        objects = as_list(spec.apply)
        for item in as_list(spec.delete):
            by_name = isinstance(item, str) and "/" in item and not os.path.exists(folder / item)  # noqa: PTH110
            (references if by_name else objects).append(item)
        documents = self._objects(objects, folder, f"{where}.{spec.actions[0]}")
        return LoadedEvent(time, spec, where, tuple(documents), tuple(references))


def _sheet(file: File, spec: TraceSpec) -> Sheet:
    return (swf_sheet if file.is_swf else read_sheet)(file, known_headers(spec))


def _makes_pods(document: Document) -> bool:
    spec = document.data.get("spec")
    return isinstance(spec, dict) and bool(spec.keys() & {"containers", "template", "jobTemplate"})


def _key(path: str | os.PathLike[str]) -> str:
    if "\0" in os.fspath(path) or "\n" in os.fspath(path):
        raise InputError("expected a path, not a file's text")
    return STANDARD_INPUT if path == STANDARD_INPUT else os.path.realpath(path)
