import gzip
import io
import json
import re
import time
from collections import Counter

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sim.inputs.loading import read_documents
from sim.objects.errors import InputError
from tests.inputs.support import dumped_node, of_kind, refusal, running_pod, timeline, write
from tests.paths import SAMPLES, needs_samples
from tests.properties import examples

NODES = [dumped_node("a"), dumped_node("b")]
KINDLESS = [{k: v for k, v in each.items() if k not in ("kind", "apiVersion")} for each in NODES]
LOGS = "==== START logs for container c of pod d/p ====\n---\n{ x: [==== END logs for c ====\n"


def typed(items, kind="NodeList"):
    return {"apiVersion": "v1", "kind": kind, "items": items}


def documents(given):
    return [each.data for each in read_documents(given, lambda text, where="": None)]


FORMS = {
    "yaml documents": yaml.safe_dump_all([NODES[0], None, NODES[1]]),
    "yaml list": yaml.safe_dump(typed(NODES, "List")),
    "json list": json.dumps(typed(NODES, "List")),
    "json array": json.dumps(NODES),
    "json lines": "\n".join(map(json.dumps, NODES)),
    "json documents": "\n---\n".join(json.dumps(each, indent="\t") for each in NODES),
    "json, then yaml": f"{json.dumps(NODES[0])}\r\n--- # next\r\n{yaml.safe_dump(NODES[1])}",
    "json with a BOM": "\ufeff" + json.dumps(typed(NODES, "List")),
    "typed list": json.dumps(typed(KINDLESS)),
    "gzip": gzip.compress(json.dumps(typed(KINDLESS)).encode()),
    "cluster-info": f"{json.dumps(typed(KINDLESS))}\n{LOGS}{json.dumps(typed(None, 'PodList'))}",
    "cluster-info yaml": f"{yaml.safe_dump(typed(KINDLESS))}{LOGS}---\nkind: PodList\nitems: null",
    "utf-8 with symbols": f"\ufeff#ñ€-1✓\n{yaml.safe_dump_all(NODES)}",
    "utf-16": yaml.safe_dump_all(NODES).replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": f"# Zürich – 5 €\n{yaml.safe_dump_all(NODES)}".encode("cp1252"),  # noqa: RUF001
    "joined lists": "".join(yaml.safe_dump(typed([each], "List")) for each in NODES),
    "joined objects": "".join(f"\ufeff{yaml.safe_dump(each)}" for each in NODES),
    "yaml, then json": yaml.safe_dump(NODES[0]) + json.dumps(NODES[1], indent=4),
    "json, then yaml with no mark": f"{json.dumps(NODES[0])}\n{yaml.safe_dump(NODES[1])}",
    "kubectl's warning": f"Warning: v1 X is deprecated\n{json.dumps(typed(NODES, 'List'))}",
    "kubectl's log": f"W0102 10:00:00.1 7 a.go:1] a, b\n{json.dumps(NODES)}\nNo resources found",
    "helm's pull": f"Pulled: x/y:1\nDigest: sha256:a\n---\n{yaml.safe_dump_all(NODES)}",
    "simulator export": json.dumps({"pods": [], "nodes": KINDLESS, "pvs": None}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_objects(tmp_path, form):
    assert documents(write(tmp_path, "dump", FORMS[form])) == NODES


def test_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(json.dumps(NODES).encode())))
    assert documents("-") == NODES


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[(text, text) for text in ("=", "2026-01-01T00:00:00Z", "12:30:45", "0000:53:00.0")],
        *[("1e3", 1000), ("1.0e9", 10**9), ("0o10", 8), ("010", 8), ("1_000", 1000), ("0x1f", 31)],
        *[("y", True), ("n", False), ("on", True), ("no", False), ("~", None), ("0.5", 0.5)],
        *[("'010'", "010"), ("!!str 5", "5"), ("'{{ .Values.x }}'", "{{ .Values.x }}")],
        ("{<<: [&a {p: 1, q: 1}, {q: 2, r: 2}], p: 3}", {"p": 3, "q": 1, "r": 2}),
    ],
)
def test_scalars_are_read_as_kubectl_reads_them(tmp_path, text, value):
    [read] = documents(write(tmp_path, "a.yaml", f"kind: Thing\nvalue: {text}\n"))
    assert read["value"] == value
    assert type(read["value"]) is type(value)


WORDS = st.text("abc :#-'\"\n", max_size=6).map("w{}".format)
TREES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**62), 2**62) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=12,
)


@examples(60)
@given(TREES)
def test_yaml_round_trip_with_aliases(tmp_path_factory, tree):
    data = {"kind": "Thing", "one": tree, "again": tree}
    path = write(tmp_path_factory.getbasetemp(), "tree.yaml", yaml.safe_dump(data))
    assert documents(path) == [data]


ALIAS_BOMB = "kind: Pod\na0: &a0 [x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)
DEEP_BY_ALIAS = "kind: Pod\na0: &a0 []\n" + "".join(
    f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 300)
)
REFUSED = {
    "alias bomb": (ALIAS_BOMB, "aliases expand to more than the limit"),
    "alias of itself": ("kind: Pod\na: &a [*a]", "alias has no anchor"),
    "deep yaml": ("kind: Pod\na: " + "[" * 200_000, "limit of 100 levels"),
    "deep by alias": (DEEP_BY_ALIAS, "limit of 100 levels"),
    "deep json": ('{"a":' * 200_000, "limit of 100 levels"),
    "deep item": (
        '{"kind":"List","items":[{"kind":"Pod","a":' + "[" * 300 + "]" * 300 + "}]}",
        "limit of 100 levels",
    ),
    "gzip bomb": (gzip.compress(b" " * 2**20) * 3000, "limit of 500 times"),
    "torn gzip": (gzip.compress(b"kind: Pod\n" * 99)[:-9], "cut short"),
    "helm block": ("{{- if .Values.on }}\nkind: Pod\n{{- end }}", "helm template"),
    "helm value": ("kind: Pod\nmetadata:\n  name: {{ .Release.Name }}", "helm template"),
    "helm in a word": ("kind: Pod\nmetadata:\n  name: a-{{ .Release.Name }}", "helm template"),
    "python tag": ("kind: Pod\na: !!python/name:os.getcwd ''", "tags are not supported"),
    "bad yaml": ("kind: Pod\nenv: [hunter2\nb: }", "line 3: not valid YAML"),
    "bad json": ('{"kind": "Pod",\n "env": hunter2}', "line 2: not valid JSON"),
    "no kind": ("metadata: {name: a}\nspec: {env: hunter2}", "the object a has no kind"),
    "env file": ("PASSWORD=hunter2\n", "not Kubernetes objects"),
    "recording": (
        '{"time": 0, "type": "ADDED", "object": {}}\n' * 2,
        "expected a Kubernetes object",
    ),
    "binary": (bytes(range(256)), "save it as UTF-8"),
    "torn zip": (b"PK\x03\x04...", "the archive is damaged"),
    "old workbook": (b"\xd0\xcf\x11\xe0...", "save it as .xlsx"),
    "describe": ("Name:      a\nRoles:     <none>\nx: a: b", "`kubectl describe` output"),
    "get": ("Warning: x\nNAME   STATUS   AGE\na      Ready    1d\n", "kubectl get nodes,pods"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_files_are_refused_quickly_and_never_quoted(tmp_path, case):
    content, expected = REFUSED[case]
    path, began = write(tmp_path, "input", content), time.process_time()
    message = refusal(path)
    assert message.startswith(str(path))
    assert expected in message
    assert "hunter2" not in message
    assert time.process_time() - began < 5


def test_a_missing_file_is_named(tmp_path):
    assert refusal(tmp_path / "gone.yaml").endswith("gone.yaml: no such file or folder")


def test_private_values_are_dropped_on_reading(tmp_path):
    private = running_pod("p")
    private["spec"]["containers"][0]["env"] = [{"name": "KEY", "value": "hunter2"}]
    secret = {"kind": "Secret", "metadata": {"name": "s"}, "stringData": {"key": "hunter2"}}
    read = documents(write(tmp_path, "d.json", json.dumps(typed([private, secret], "List"))))
    assert len(read) == 2
    assert "hunter2" not in repr(read)


def test_the_same_object_counts_once_and_the_later_wins(tmp_path):
    first = write(tmp_path, "1.json", json.dumps(NODES))
    assert timeline(first, first).warnings == []
    line = timeline(first, write(tmp_path, "2.json", json.dumps(dumped_node("a", cpu="8"))))
    assert [d.data["status"]["allocatable"]["cpu"] for d in line.documents] == ["8", "4"]
    assert "Node a: replaces a different one" in line.warnings[0]


def test_kinds_of_other_groups_and_unnamed_objects_are_not_merged():
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "a"}}
    unnamed = {"kind": "Pod", "metadata": {"generateName": "p-"}}
    other = job | {"apiVersion": "batch.volcano.sh/v1alpha1"}
    assert len(timeline(job, other, unnamed, unnamed).documents) == 4


def test_a_support_bundle_is_read_without_its_logs(tmp_path):
    write(tmp_path, "cluster-resources/nodes.json", json.dumps(typed(KINDLESS)))
    write(tmp_path, "cluster-resources/pods-errors.json", '["forbidden"]')
    write(tmp_path, "app/logs.json", "{ not json")
    line = timeline(tmp_path)
    assert list(of_kind(line, "Node")) == ["a", "b"]
    assert "passed over 1 file" in line.warnings[0]


def test_a_configuration_comes_out_of_its_config_map():
    text = "kind: KubeSchedulerConfiguration\npercentageOfNodesToScore: 7"
    _, inner = documents({"kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"x": text}})
    assert inner == {"kind": "KubeSchedulerConfiguration", "percentageOfNodesToScore": 7}


def test_the_callers_manifests_are_left_alone():
    given = typed(KINDLESS)
    before = json.dumps(given)
    assert documents([given, [running_pod("p")]]) == [*NODES, running_pod("p")]
    assert json.dumps(given) == before


@pytest.mark.parametrize("content", ["name,arrival,duration,cpu\na,0,1,1", "until: 1h"])
def test_stepping_refuses_tables_and_scenarios(tmp_path, content):
    with pytest.raises(InputError, match=r"sim\.run"):
        documents(write(tmp_path, "input", content))


@needs_samples
def test_samples_hold_the_kinds_that_their_index_lists():
    folder, checked = "", 0
    for line in (SAMPLES / "SOURCES.md").read_text().splitlines():
        folder = line[3:] if line.startswith("## ") else folder
        cells = [cell.strip(" `") for cell in line.split("|")]
        if len(cells) > 5 and re.fullmatch(r"(\d+ [A-Z]\w+(, )?)+", cells[4].split(";")[0]):
            kinds = Counter(d["kind"] for d in documents(SAMPLES / folder / cells[1]))
            listed = {k: int(n) for n, k in re.findall(r"(\d+) (\w+)", cells[4].split(";")[0])}
            if "ConfigMap" in listed and "scheduler configuration" in cells[4]:
                listed["KubeSchedulerConfiguration"] = 1
            if "Volcano actions" in cells[4]:
                listed = {"VolcanoConfiguration": 1}
            assert kinds == listed, cells[1]
            checked += 1
    assert checked > 40
