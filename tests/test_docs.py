"""The manual: its Python examples run, and its links lead somewhere."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
EXAMPLES = {
    name: code
    for name, path in PAGES.items()
    if (code := re.findall(r"^```python\n(.*?)^```", path.read_text("utf-8"), re.M | re.S))
}

# What the examples take for granted.
GIVEN = """
x, y = table(60)
train, test, species, test_species = x[:40], x[40:], y[:40] > 0, y[40:] > 0
relevance, query = (y > 0).astype(int), np.arange(60) // 10
new_rows = xgb.DMatrix(x, y)
model = booster = xgb.train({"max_depth": 2}, new_rows, 100)
"""
NEEDS = {"gpu.md": "cupy", "tensors.md": "tabm"}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page, child, tmp_path):
    if page in NEEDS and not find_spec(NEEDS[page]):
        pytest.skip(f"needs {NEEDS[page]}")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    # A file, since scripting reads the source.
    (tmp_path / "page.py").write_text("\n".join([GIVEN, *EXAMPLES[page]]), "utf-8")
    child("import runpy; runpy.run_path('page.py', globals(), '__main__')")


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    path = PAGES[page]
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", path.read_text("utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = path.parent / name if name else path
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)
