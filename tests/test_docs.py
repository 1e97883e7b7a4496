"""The Python examples in the docs run as they are written."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted(
    str(path.relative_to(ROOT)) for path in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
)
EXAMPLES = [
    pytest.param(code, id=f"{page}-{number}")
    for page in PAGES
    for number, code in enumerate(
        re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S)
    )
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_runs_and_prints_its_answer(code, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(code, {"__name__": "example"})
    assert capsys.readouterr().out.strip()
