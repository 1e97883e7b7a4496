"""Reads whatever is given, and the files that scenarios name. No later step opens a file."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from sim.engine.limits import MAX_DEPTH
from sim.engine.traffic import Traffic
from sim.inputs.building.events import LoadedEvent, event_time
from sim.inputs.building.loaded_inputs import LoadedInputs, Part, ScenarioOverlay, Variant
from sim.inputs.documents.bundles import bundled_objects, in_bundle
from sim.inputs.documents.manifests import in_cluster
from sim.inputs.documents.unwrapping import NotKubernetesError, unwrap
from sim.inputs.files import kustomize
from sim.inputs.files.contents import File, read_file
from sim.inputs.files.folders import KUSTOMIZATIONS, STANDARD_INPUT, files_in, is_folder
from sim.inputs.files.parsing import parse
from sim.inputs.files.yaml_text import too_deep
from sim.inputs.input_warnings import Warn
from sim.inputs.recordings.lines import Recording, is_recording, read_recording
from sim.inputs.recordings.replay import replay_parts
from sim.inputs.recordings.simkube import read_simkube
from sim.inputs.recordings.usage import traffic_table
from sim.inputs.scenario.fields import (
    EventSpec,
    TraceSpec,
    TrafficSpec,
    decode_scenario,
    holds_scenario,
)
from sim.inputs.scenario.values import as_list, plain_data
from sim.inputs.tables.kinds import table_kind
from sim.inputs.tables.sheets import Sheet, frame_sheet
from sim.inputs.tables.trace import Trace, file_sheet, make_trace
from sim.inputs.traffic import lists_traffic, read_traffic
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.util.text import counted

_HERE = Path()
_NOT_OBJECTS = "cannot be applied or deleted; give it to sim.run"


def is_frame(value: Any) -> bool:
    """Tell whether a value is a DataFrame, without importing pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


class Gatherer:
    """Reads inputs of any form into parts, and opens each file only once.

    With `only_objects`, it refuses all but Kubernetes objects.
    """

    def __init__(self, warn: Warn, only_objects: bool = False) -> None:
        self._warn, self._only_objects = warn, only_objects
        self._contents: dict[str, File | Recording | list[Document]] = {}
        # A folder's files are not read again as inputs if a scenario names them.
        self._named_by_scenarios: set[str] = set()
        self._reading: list[str] = []  # These files are being read, and each has named the next.

    def gather(self, given: Any, depth: int = 0) -> list[Part]:
        """Read a path, a manifest, a scenario, a table, other Inputs or a list of these."""
        if depth > MAX_DEPTH:
            raise too_deep("input")
        if isinstance(given, str | os.PathLike):
            return self._folder(given) if is_folder(given) else self._file(given)
        if isinstance(given, list | tuple):
            return [part for item in given for part in self.gather(item, depth + 1)]
        if isinstance(given, Mapping):
            return self._parts(list(unwrap(dict(given), "manifest", self._warn)), None)
        loaded = getattr(given, "loaded", None)
        if not (isinstance(given, Trace) or isinstance(loaded, LoadedInputs) or is_frame(given)):
            kinds = "a path, a manifest, a scenario, a DataFrame or a list of them"
            raise InputError(f"expected {kinds}, not {type(given).__name__}")
        if self._only_objects:
            raise InputError(f"a table or a scenario {_NOT_OBJECTS}")
        if is_frame(given):
            return self._table(frame_sheet(given, "DataFrame"))
        return [loaded if isinstance(loaded, LoadedInputs) else given]

    def variant(self, given: Any, source: str, folder: Path = _HERE, field: str = "") -> Variant:
        """Read a variant: a mapping of a scenario's fields, or else inputs of any form.

        `field` is the variant's place in a scenario, if it is in one. Its paths are then
        relative to `folder`.
        """
        if isinstance(given, Mapping) and "kind" not in given:
            return Variant(tuple(self._scenario(dict(given), source, folder, field)))
        parts: list[Part] = []
        for item in as_list(given):
            if field and isinstance(item, str):
                parts += self._named_path(item, folder, source)
            else:
                parts += self.gather(item)
        return Variant(tuple(parts))

    def trace(self, given: Any, spec: TraceSpec, where: str, folder: Path = _HERE) -> Trace:
        """Read a table from a path or a DataFrame, with the templates that its options name."""
        named = spec.templates | ({} if spec.template is None else {"": spec.template})
        manifests = {name: self._template(each, folder, where) for name, each in named.items()}
        if is_frame(given):
            return make_trace(frame_sheet(given, "DataFrame"), spec, manifests)
        if not isinstance(given, str | os.PathLike):
            raise InputError(f"{where}: expected a path or a DataFrame")
        self._named_by_scenarios.add(_real_path(given))
        content = self._content(given)
        if not isinstance(content, File):
            raise InputError(f"{given}: is not a table")
        trace = make_trace(file_sheet(content, spec), spec, manifests)
        return dataclasses.replace(trace, path=_real_path(given))

    def traffic(self, given: Any, where: str, folder: Path = _HERE) -> Traffic:
        """Read the value of `traffic`, and the tables that it names."""

        def sheet(table: Any, spec: TrafficSpec, place: str) -> Sheet:
            if is_frame(table):
                # A time series usually has its times in the index.
                has_times = table.index.name or table.index.dtype.kind in "mM"
                return frame_sheet(table.reset_index() if has_times else table, "DataFrame")
            content = self._content(self._path(table, folder, place))
            if isinstance(content, Recording):
                return frame_sheet(traffic_table(content.usage, content.source), content.source)
            if not isinstance(content, File):
                raise InputError(f"{place}: {table}: is not a table")
            return file_sheet(content, TraceSpec(sheet=spec.sheet))

        return read_traffic(given, where, sheet)

    def _content(self, path: str | os.PathLike[str]) -> File | Recording | list[Document]:
        """Return a table's bytes, a recording, or the documents of any other file."""
        key = _real_path(path)
        if key not in self._contents:
            if Path(path).name in KUSTOMIZATIONS and Path(key).is_file():
                file = kustomize.build(Path(path).expanduser().parent)
            else:
                file = read_file(path)
            self._contents[key] = self._parsed(file)
        return self._contents[key]

    def _parsed(self, file: File) -> File | Recording | list[Document]:
        if file.members is not None:
            return self._archived(file.members, file.source)
        if file.is_simkube:
            return read_simkube(file, self._warn)
        if in_bundle(file) and not file.is_table:
            return bundled_objects(file, self._warn)
        if is_recording(file):
            return read_recording(file, self._warn)
        if file.is_table:
            return file
        return list(unwrap(parse(file, self._warn), file.source, self._warn))

    def _archived(self, members: tuple[File, ...], source: str) -> list[Document]:
        """Read the Kubernetes objects in an archive's files."""
        documents, skipped = [], []
        for member in members:
            try:
                content = self._parsed(member)
            except NotKubernetesError:
                skipped.append(Path(member.source))
                continue
            if not isinstance(content, list) or any(map(holds_scenario, content)):
                problem = "an archive of several files may hold only Kubernetes objects; unpack it"
                raise InputError(f"{member.source}: {problem}")
            documents += content
        self._warn_of_skipped(skipped, source)
        return documents

    def _warn_of_skipped(self, skipped: list[Path], source: str) -> None:
        if skipped:
            what = f"{counted(len(skipped), 'file')} with no Kubernetes objects"
            self._warn(f"passed over {what}, such as {skipped[0].name}", source)

    def _file(self, path: str | os.PathLike[str]) -> list[Part]:
        content = self._content(path)
        if isinstance(content, File):
            if self._only_objects:
                raise InputError(f"{content.source}: a table {_NOT_OBJECTS}")
            return self._table(file_sheet(content, TraceSpec()), _real_path(path))
        key = _real_path(path)
        if isinstance(content, Recording):
            if self._only_objects:
                raise InputError(f"{content.source}: a recording {_NOT_OBJECTS}")
            return list(replay_parts(content, key))
        if key in self._reading or len(self._reading) >= 20:
            raise InputError(f"{path}: scenarios name each other in a loop, or over 20 deep")
        self._reading.append(key)
        try:
            return self._parts(content, Path(path).expanduser().parent)
        finally:
            self._reading.pop()

    def _folder(self, folder: str | os.PathLike[str]) -> list[Part]:
        """Read a folder's inputs, and its one scenario that no other names, if there is one."""
        paths, skipped, scenarios = [], [], {}
        found = files_in(folder)
        kustomizations = [path for path in found if path.name in KUSTOMIZATIONS]
        for path in (path for path in found if path.name not in KUSTOMIZATIONS):
            try:
                content = None if _real_path(path) in self._reading else self._content(path)
            except NotKubernetesError:
                skipped.append(path)
                continue
            if isinstance(content, list) and any(map(holds_scenario, content)):
                scenarios[path] = self._file(path)
            elif content is not None:
                paths.append(path)
        self._warn_of_skipped(skipped, os.fspath(folder))
        # A scenario that has built one of the kustomizations has chosen among them.
        if not (scenarios and any(_real_path(path) in self._contents for path in kustomizations)):
            if len(kustomizations) > 1:
                names = ", ".join(str(path.parent) for path in kustomizations[:8])
                what = counted(len(kustomizations), "kustomization")
                raise InputError(f"{folder}: holds {what}; name the one to build: {names}")
            paths += kustomizations
        main = [path for path in scenarios if _real_path(path) not in self._named_by_scenarios]
        if len(main) > 1:
            both = f"{main[0].name} and {main[1].name}"
            raise InputError(f"{folder}: holds several scenarios, such as {both}; name one")
        if not (paths or scenarios):
            self._warn("holds no YAML, JSON, CSV or Parquet input", os.fspath(folder))
        # A file that a scenario names, perhaps as a template, is not an input of its own too.
        unnamed = [
            path
            for path in paths
            if not scenarios or _real_path(path) not in self._named_by_scenarios
        ]
        if self._reading:
            self._named_by_scenarios.update(map(_real_path, unnamed))
        parts = [part for path in unnamed for part in self._file(path)]
        return parts + [part for path in main for part in scenarios[path]]

    def _table(self, sheet: Sheet, path: str = "") -> list[Part]:
        if kind := table_kind(sheet):
            return [kind.read(sheet, self._warn)]
        if lists_traffic(sheet):
            given = {"file": sheet.source}
            return [LoadedInputs(traffic=read_traffic(given, sheet.source, lambda *_: sheet))]
        return [dataclasses.replace(make_trace(sheet, TraceSpec(), {}), path=path)]

    def _parts(self, documents: list[Document], folder: Path | None) -> list[Part]:
        """Split documents into Kubernetes objects and the parts of each scenario among them.

        `folder` is where they were read, or None if they were given in code.
        """
        scenarios = [document for document in documents if holds_scenario(document)]
        if not scenarios:
            return [documents]
        parts: list[Part] = [[document for document in documents if not holds_scenario(document)]]
        for document in scenarios:
            source = "scenario" if folder is None else document.source
            if self._only_objects:
                raise InputError(f"{source}: a scenario {_NOT_OBJECTS}")
            parts += self._scenario(document.data, source, folder or _HERE)
        return parts

    def _scenario(self, data: Any, source: str, folder: Path, field: str = "") -> list[Part]:
        """Read all the files that a scenario names. Its own fields are the last part."""
        data = plain_data(data, source)
        scenario = decode_scenario(data, source, field)
        field_prefix = f"{field}." if field else ""
        prefix = f"{source}: {field_prefix}"
        if field and scenario.variants:
            raise InputError(f"{prefix}variants: a variant cannot have variants")
        files = as_list(scenario.files)
        parts = [
            part for name in files for part in self._named_path(name, folder, f"{prefix}files")
        ]
        for cluster, paths in (scenario.clusters or {}).items():
            documents = self._documents(paths, folder, f"{prefix}clusters.{cluster}")
            parts.append([in_cluster(document, cluster) for document in documents])
        traces = events = traffic = None
        if scenario.traffic is not None:
            traffic = self.traffic(scenario.traffic, f"{prefix}traffic", folder)
        if scenario.traces is not None:
            traces = tuple(
                self._listed_trace(entry, folder, f"{prefix}traces[{number}]")
                for number, entry in enumerate(scenario.traces)
            )
        if scenario.events is not None:
            events = tuple(
                self._event(entry, folder, f"{prefix}events[{number}]")
                for number, entry in enumerate(scenario.events)
            )
        # Nulls are taken from the data, since in a variant they remove things.
        raw = {
            name: data.get(name) for name in ("pools", "workloads", "queues", "settings", "patch")
        }
        raw["workloads"] = {
            name: self._with_loaded_template(entry, folder, f"{prefix}workloads.{name}.template")
            for name, entry in (raw["workloads"] or {}).items()
        }
        variants = {
            name: self.variant({} if entry is None else entry, source, folder, f"variants.{name}")
            for name, entry in (data.get("variants") or {}).items()
        }
        plugins = tuple((folder / name).absolute() for name in as_list(scenario.plugins))
        scenario = msgspec.structs.replace(scenario, **raw, variants=None, traffic=None)
        return [
            *parts,
            ScenarioOverlay(
                source, field_prefix, scenario, traces, events, traffic, variants, plugins
            ),
        ]

    def _path(self, name: str, folder: Path, where: str) -> Path:
        """Resolve a path that a scenario names, and remember that it is named."""
        path = folder / os.path.expanduser(name)  # noqa: PTH111 - Path's own raises for ~nobody
        if not name or not os.path.exists(path):  # noqa: PTH110 - Path's raises for a long name
            raise InputError(f"{where}: {path}: no such file or folder")
        self._named_by_scenarios.add(_real_path(path))
        return path

    def _named_path(self, name: str, folder: Path, where: str) -> list[Part]:
        return self.gather(self._path(name, folder, where))

    def _listed_trace(self, entry: str | TraceSpec, folder: Path, where: str) -> Trace:
        spec = TraceSpec(entry) if isinstance(entry, str) else entry
        if not spec.file:
            raise InputError(f"{where}: missing field `file`")
        return self.trace(self._path(spec.file, folder, f"{where}.file"), spec, where, folder)

    def _documents(self, given: Any, folder: Path, where: str) -> list[Document]:
        """Read manifests and paths that must hold nothing but Kubernetes objects."""
        documents = []
        for item in as_list(given):
            parts: list[Part]
            if isinstance(item, str):
                parts = self._named_path(item, folder, where)
            else:
                parts = [list(unwrap(item, where, self._warn))]
            for part in parts:
                if not isinstance(part, list) or any(map(holds_scenario, part)):
                    raise InputError(f"{where}: expected Kubernetes objects")
                documents += part
        return documents

    def _template(self, given: Any, folder: Path, where: str) -> Document:
        """Read a template. Of several objects in a file, the one that makes pods is taken."""
        if isinstance(given, dict) and "kind" not in given:
            return Document(given | {"kind": "Pod"}, where)
        documents = self._documents(given, folder, where)
        if len(documents) > 1:
            documents = [each for each in documents if _makes_pods(each)]
        if len(documents) != 1:
            problem = f"expected one object with a pod template, not {len(documents)}"
            raise InputError(f"{where}: {problem}")
        return documents[0]

    def _with_loaded_template(self, workload: Any, folder: Path, where: str) -> Any:
        if not isinstance(workload, dict) or not isinstance(workload.get("template"), str):
            return workload
        return workload | {"template": self._template(workload["template"], folder, where)}

    def _event(self, spec: EventSpec, folder: Path, where: str) -> LoadedEvent:
        time = event_time(spec, where)
        references: list[str] = []
        objects = as_list(spec.apply)
        for item in as_list(spec.delete):
            is_pattern = isinstance(item, str) and "/" in item
            if is_pattern and not os.path.exists(folder / item):  # noqa: PTH110
                references.append(item)
            else:
                objects.append(item)
        documents = self._documents(objects, folder, f"{where}.{spec.actions[0]}")
        return LoadedEvent(time, spec, where, tuple(documents), tuple(references))


def _makes_pods(document: Document) -> bool:
    spec = document.data.get("spec")
    return isinstance(spec, dict) and bool(spec.keys() & {"containers", "template", "jobTemplate"})


def _real_path(path: str | os.PathLike[str]) -> str:
    if "\0" in os.fspath(path) or "\n" in os.fspath(path):
        raise InputError("expected a path, not a file's text")
    return STANDARD_INPUT if path == STANDARD_INPUT else os.path.realpath(path)
