"""A comparison saved, opened again, plotted, and shown in a browser."""

import csv
import json
from pathlib import Path

import pytest

import sim
from tests.results.report.browser import CHROMIUM, NAME, seen_in_browser
from tests.studies.test_compare import BIGGER, BUSY, compare

FORMULA = "=1+1"


@pytest.fixture(scope="module")
def ab():
    metrics = {"latency.mean": "latency.mean", "nodes": "nodes", f"@{NAME}": lambda run: 1}
    return compare(BUSY, variants={FORMULA: None, NAME: BIGGER}, metrics=metrics, by="priority")


@pytest.fixture(scope="module")
def folder(ab, tmp_path_factory):
    path = tmp_path_factory.mktemp("comparison")
    ab.save(path)
    return path


def test_what_is_saved_opens_again(ab, folder):
    opened = sim.load(folder)
    assert opened.summary() == ab.summary() == json.loads((folder / "summary.json").read_bytes())
    assert opened.runs.equals(ab.runs)
    opened.save(folder)


def test_the_first_format_stays_readable():
    opened = sim.load(Path(__file__).parent / "comparison1")
    assert list(opened.runs["nodes"].dropna()) == [2, 2, 4, 4]
    assert opened.summary()["differences"]["bigger"]["nodes"]["low"] == 2
    assert opened.summary()["groups"].keys() == {"default"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format":1', '"format":2', "upgrade it"),
        ('"seeds":4', '"seeds":5', "damaged"),
        ("}", "", "damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_and_kept(ab, folder, tmp_path, old, new, message):
    text = (folder / "comparison.json").read_text().replace(old, new)
    (tmp_path / "comparison.json").write_text(text)
    with pytest.raises(sim.InputError, match=message):
        sim.load(tmp_path)
    with pytest.raises(sim.InputError, match="choose another folder"):
        ab.save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == [text]


def test_names_stay_text_in_spreadsheets_and_notebooks(ab, folder):
    header, first, *_ = csv.reader((folder / "runs.csv").read_text().splitlines())
    assert (first[0], header[-2]) == (f"'{FORMULA}", f"'@{NAME}")
    differences = list(csv.DictReader((folder / "differences.csv").read_text().splitlines()))
    assert float(differences[0]["mean"]) == ab.differences["mean"][0] < 0
    assert "<script" not in ab._repr_html_()
    assert "&lt;script" in ab._repr_html_()


def test_the_plot_draws_each_interval_in_its_unit(ab):
    (axes,) = ab.plot("latency.mean").axes
    size = {"seconds": 1, "minutes": 60}[axes.get_xlabel()]
    found = ab.summary()["differences"][NAME]["latency.mean"]
    assert list(axes.lines[1].get_xdata()) == pytest.approx(
        [found["low"] / size, found["high"] / size]
    )
    (axes,) = ab.plot_seeds("nodes").axes
    assert [list(line.get_xdata()) for line in axes.lines[-4:]] == [[2, 4]] * 4
    with pytest.raises(sim.InputError, match="was not compared"):
        ab.plot("latency.p99")


@pytest.mark.slow
@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_a_browser_shows_the_finding_the_plots_and_names_as_text(folder, tmp_path):
    seen = seen_in_browser(folder, tmp_path)
    assert seen["first"].startswith(f"Against {FORMULA}, {NAME} ")
    assert seen["drawn"] == [True] * 3
    assert seen["scripts"] == 0
    assert not seen["overflows"]
