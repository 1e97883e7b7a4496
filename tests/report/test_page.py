"""The report, as a browser shows it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.metrics.ledgers import eventful

NAME = "<script>document.title='ran'</script>=1+1"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)
# The report lets no script run, so a page around it does the looking.
OBSERVER = """<pre></pre><iframe src="report.html" width="800" onload="
const page = this.contentDocument;
document.querySelector('pre').textContent = JSON.stringify({
  first: page.body.innerText.split('\\n')[0],
  text: page.body.innerText,
  scripts: page.scripts.length,
  drawn: [...page.images].map(image => image.naturalWidth > 0),
  overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
})"></iframe>"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("report")
    eventful(NAME).save(path)
    return path


def test_the_page_needs_no_other_file(folder):
    page = (folder / "report.html").read_text(encoding="utf-8")
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert len(links) == 8
    assert all(link.startswith("data:image/svg+xml") for link in links)
    assert "<script" not in page


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_a_browser_shows_the_finding_the_plots_and_names_as_text(folder, tmp_path):
    observer = folder / "observer.html"
    observer.write_text(OBSERVER)
    command = [CHROMIUM, *FLAGS.split(), f"--user-data-dir={tmp_path}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    done = subprocess.run(
        [*command, observer.as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=True,
    )
    seen = json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", done.stdout, re.DOTALL)[1]))
    assert seen["first"] == "1 requirement missed. 2 of 7 pods never placed on 2 nodes"
    assert seen["drawn"] == [True] * 8
    assert seen["scripts"] == 0
    assert f"default/{NAME}" in seen["text"]
    assert not seen["overflows"]
