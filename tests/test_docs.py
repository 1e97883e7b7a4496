"""The commands and snippets in the docs run as they are written, and their links lead somewhere."""

import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml

import sim
from sim.cli.main import app
from tests.paths import DOCS, ROOT

pytestmark = pytest.mark.slow

PAGES = sorted([ROOT / "README.md", *DOCS.glob("*.md")])
# A comment after `print` is the line that it prints, if the comment starts like a Python value.
ANSWER = re.compile(r"^ *print\(.*\)  # ((?:[-\d{\[('\"]|(?:True|False|None)\b).*)$", re.M)


def blocks(*languages):
    return [
        pytest.param(text, id=f"{page.name}-{number}")
        for page in PAGES
        for number, (language, text) in enumerate(
            re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S)
        )
        if language in languages
    ]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Work in a folder like the checkout, with the example files where a user's would be."""
    shutil.copytree(DOCS / "examples", tmp_path, dirs_exist_ok=True)
    for name in ("scenarios", "docs/examples"):
        shutil.copytree(ROOT / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("code", blocks("python"))
def test_python_runs_and_prints_its_answer(code, folder, capsys):
    exec(code, {"__name__": "example"})
    printed = capsys.readouterr().out
    assert printed.strip()
    for answer in ANSWER.findall(code):
        assert answer in printed.splitlines()


def test_an_answer_is_told_from_a_remark():
    code = "print(a)  # 3\nprint(b)  # True 5 cpu\nprint(c)  # {'a': 1}\nprint(d)  # The rows."
    assert ANSWER.findall(code) == ["3", "True 5 cpu", "{'a': 1}"]
    assert any(ANSWER.search(page.read_text()) for page in PAGES)


@pytest.mark.parametrize("script", blocks("sh"))
def test_commands_succeed(script, folder):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-ec", script], env=os.environ | path, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


@pytest.mark.parametrize("text", [b for b in blocks("console") if "$ schedsim " in b.values[0]])
def test_commands_that_need_a_cluster_have_valid_options(text):
    commands = typer.main.get_command(app).commands
    for line in re.findall(r"^\$ schedsim (.*)", text, re.M):
        name, *arguments = shlex.split(line, comments=True)
        assert not commands[name].make_context(name, arguments).args


@pytest.mark.parametrize("text", blocks("yaml", "csv"))
def test_an_input_runs(text, folder):
    first = next(yaml.safe_load_all(text))
    name, fields = ("given.yaml", first) if isinstance(first, dict) else ("given.csv", {})
    (folder / name).write_text(text)
    inputs = [name] if {"files", "pools"} & fields.keys() else ["dump.json", name]
    if "variants" in fields:
        assert sim.compare(*inputs, seeds=1, workers=1).runs["error"].isna().all()
    else:
        assert sim.run(*inputs, until="1d").summary()["pods"]["submitted"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_no_command_escapes_the_tests(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
    assert not re.findall(r"^    schedsim .*", text, re.M)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]


def test_every_public_name_and_option_is_in_the_index():
    page = (DOCS / "python.md").read_text()
    assert set(re.findall(r"`sim\.(\w+)", page)) == set(sim.__all__)
    for function in (sim.run, sim.compare, sim.plan, sim.fit, sim.audit):
        assert set(inspect.signature(function).parameters) <= set(re.findall(r"\w+", page))


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("Result", "results"),
        ("Comparison", "compare"),
        ("Plan", "plan"),
        ("Fit", "plan"),
        ("Audit", "recording"),
        ("History", "history"),
        ("Explanation", "scheduler"),
        ("FleetPlugin", "fleet"),
        ("KarmadaPlugin", "karmada"),
    ],
)
def test_a_public_class_has_no_attribute_that_its_page_leaves_out(name, page):
    words = set(re.findall(r"\w+", (DOCS / f"{page}.md").read_text()))
    assert {each for each in dir(getattr(sim, name)) if each[0] != "_"} <= words


@pytest.mark.parametrize("page", ["one-pod", "adding-a-tier"])
def test_a_name_in_the_code_is_where_the_page_says(page):
    text = (DOCS / f"{page}.md").read_text()
    places = re.findall(r"`(?:\w+\.)?(\w+)`\s+in\s+`(?:sim/)?([\w/]+\.py)`", text)
    assert len(places) > 2
    for name, path in places:
        if name != "Lifetime":  # The reader adds this one.
            assert re.search(rf"(def|class) {name}\b", (ROOT / "sim" / path).read_text()), name
