"""Archives, support bundles and kustomizations."""

import io
import json
import os
import shutil
import tarfile
import zipfile

import pytest
import yaml

from tests.inputs.support import dumped_node, of_kind, refusal, running_pod, timeline, write
from tests.manifests import workload

OBJECTS = "bundle-1/cluster-resources"
KINDLESS_POD = {key: running_pod("p", on="a")[key] for key in ("metadata", "spec", "status")}
BUNDLE = {
    f"{OBJECTS}/nodes.json": json.dumps({"kind": "NodeList", "items": [dumped_node("a")]}),
    f"{OBJECTS}/pods/default.json": json.dumps([KINDLESS_POD]),
    f"{OBJECTS}/custom-resources/a.x.io/b.yaml": "- kind: A\n  at: ***HIDDEN***:90\n",
    f"{OBJECTS}/custom-resources/b.x.io/b.yaml": "- apiVersion: x.io/v1\n  kind: B\n  at: [\n",
    "bundle-1/app/logs.json": "{ not json",
}


def as_folder(folder, files):
    for name, text in files.items():
        write(folder, name, text)
    return folder


def as_zip(folder, files):
    with zipfile.ZipFile(folder / "b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return folder / "b.zip"


def as_tar(folder, files):
    with tarfile.open(folder / "b.tar.gz", "w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"./{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return folder / "b.tar.gz"


@pytest.mark.parametrize("pack", [as_folder, as_zip, as_tar])
def test_a_bundle_is_refused_only_for_a_file_that_scheduling_reads(tmp_path, pack):
    line = timeline(pack(tmp_path, BUNDLE))
    assert (list(of_kind(line, "Node")), list(of_kind(line, "Pod"))) == (["a"], ["p"])
    assert "passed over 1 file" in line.warnings[0]
    torn = BUNDLE | {f"{OBJECTS}/pods/default.json": '[{"metadata": '}
    assert "pods/default.json: line 1: not valid JSON" in refusal(pack(tmp_path, torn))


def test_an_archive_of_one_table_is_that_table(tmp_path):
    files = {"jobs.csv": "arrival,duration,cpu\n0,1,1", "__MACOSX/._jobs.csv": "\0"}
    assert len(timeline({"traces": [str(as_zip(tmp_path, files))]}).rows[0]) == 1


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a/kustomization.yaml": "", "a/b.yaml": ""}, "unpack it"),
        ({"a.yaml": "until: 1h", "b.yaml": ""}, "only Kubernetes objects"),
        ({"content.xml": "", "mimetype": ""}, "holds no YAML"),
    ],
)
def test_what_an_archive_cannot_hold(tmp_path, files, expected):
    assert expected in refusal(as_zip(tmp_path, files))


@pytest.mark.slow
def test_a_zip_file_may_not_grow_without_bound(tmp_path):
    assert "limit of 500 times" in refusal(as_zip(tmp_path, {"a.yaml": b" " * 2**27}))


def test_an_error_saved_with_a_dump_gets_a_warning(tmp_path):
    text = f"{json.dumps(dumped_node('a'))}\nError from server (Forbidden): no pods\n"
    [warning] = timeline(write(tmp_path, "dump.json", text)).warnings
    assert "line 2: the command that wrote this file reported an error" in warning


APP = {
    "app/base/web.yaml": yaml.safe_dump(workload("Deployment", "web", replicas=1)),
    "app/base/kustomization.yaml": "resources: [web.yaml]",
    "app/prod/more.yaml": "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n"
    "spec: {replicas: 5}",
    "app/prod/kustomization.yaml": "resources: [../base]\npatches: [{path: more.yaml}]",
}


def test_a_kustomization_is_never_read_as_loose_files(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    app = as_folder(tmp_path, APP) / "app"
    assert f"2 kustomizations; name the one to build: {app / 'base'}, " in refusal(app)
    for given in (app / "prod", app / "prod/kustomization.yaml"):
        assert f"run `kubectl kustomize {app / 'prod'} > built.yaml`" in refusal(given)


@pytest.mark.skipif(os.name != "posix", reason="the stand-in for kustomize is a shell script")
def test_a_failed_build_gives_its_reason(tmp_path, monkeypatch):
    write(tmp_path, "bin/kustomize", '#!/bin/sh\necho "Error: no $1" >&2; exit 1').chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    message = refusal(as_folder(tmp_path, APP) / "app/prod")
    assert message.endswith("`kustomize build` failed: Error: no build")


@pytest.mark.skipif(not shutil.which("kubectl"), reason="needs kubectl")
def test_kubectl_builds_the_kustomization_that_is_named(tmp_path):
    as_folder(tmp_path, APP | {"study.yaml": "files: app/prod"})
    for given in (tmp_path / "app/prod", tmp_path):
        assert of_kind(timeline(given), "Deployment")["web"]["spec"]["replicas"] == 5
