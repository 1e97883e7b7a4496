"""The report, as a browser shows it."""

import re

import pytest

import sim
from tests.results.metrics.ledgers import eventful
from tests.results.report.browser import CHROMIUM, NAME, seen_in_browser

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("report")
    eventful(NAME).save(path)
    return path


def test_the_page_needs_no_other_file(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    links = re.findall(r'(?:src|href)="([^"#][^"]*)"', page)
    sections = re.findall(r'<section id="([^"]*)">\s*<h2>', page)
    assert re.findall(r'href="#([^"]*)"', page) == sections != []
    assert len(links) == 10
    assert all(link.startswith("data:image/svg+xml") for link in links)
    assert "<script" not in page


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_a_browser_shows_the_finding_the_plots_and_names_as_text(folder, tmp_path):
    seen = seen_in_browser(folder, tmp_path)
    assert seen["first"] == "1 requirement missed. 2 of 7 pods never placed on 2 nodes"
    assert seen["drawn"] == [True] * 10
    assert seen["scripts"] == 0
    assert f"default/{NAME}" in seen["text"]
    assert not seen["overflows"]


@pytest.mark.parametrize(
    ("cpu", "words"), [(1, "nvidia.com/gpu, with 50% requested"), (3, "cpu, with 75% requested")]
)
def test_devices_count_for_the_busiest_resource(cpu, words):
    pool = {"nodes": 1, "allocatable": {"cpu": 4}, "devices": {"gpu.nvidia.com": 2}}
    web = {"replicas": 1, "requests": {"cpu": cpu}, "devices": {"gpu.nvidia.com": 1}}
    result = sim.run({"pools": {"p": pool}, "workloads": {"web": web}}, until="10h")
    assert f"The busiest resource is {words}" in result._repr_html_()
