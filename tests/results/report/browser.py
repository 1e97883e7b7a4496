"""Looking at a saved report in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess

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


def seen_in_browser(folder, profile):
    observer = folder / "observer.html"
    observer.write_text(OBSERVER)
    command = [CHROMIUM, *FLAGS.split(), f"--user-data-dir={profile}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    done = subprocess.run(
        [*command, observer.as_uri()],
        capture_output=True,
        encoding="utf-8",
        timeout=120,
        check=True,
    )
    return json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", done.stdout, re.DOTALL)[1]))
