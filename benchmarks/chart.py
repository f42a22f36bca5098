"""Draws the README's chart from the tables in docs/performance.md: `python chart.py`."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[1] / "docs"


def leads(section: str, column: str) -> dict[str, float]:
    """Each table's lead in a column of the section's first Markdown table."""
    text = (DOCS / "performance.md").read_text("utf-8").split(f"## {section}\n\n")[1]
    lines = next(block for block in text.split("\n\n") if block.startswith("|")).splitlines()
    headings, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:]] for line in lines)
    at = headings.index(column)
    return {row[0]: float(re.findall(r"\*\*([\d.]+)x", row[at])[0]) for row in rows}


PANELS = {
    "Training": leads("Training", "Lead"),
    "Predicting 1 row": leads("Prediction", "1 row"),
    "Predicting all rows": leads("Prediction", "All held-out rows"),
    "SHAP values": leads("Prediction", "SHAP values of up to 1,000 rows"),
}

if __name__ == "__main__":
    # Text stays text, and the same figures give the same file.
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 10}
    figure, panels = plt.subplots(1, len(PANELS), figsize=(9, 2.6), layout="constrained")
    for panel, (title, figures) in zip(panels, PANELS.items(), strict=True):
        bars = panel.barh(list(figures), list(figures.values()), color="#2f7d5b", height=0.65)
        panel.bar_label(bars, fmt="{:g}x", padding=3)
        panel.axvline(1, color="white", linewidth=1)
        panel.set(title=title, xticks=[], xlim=(0, 1.25 * max(figures.values())))
        panel.tick_params(left=False, labelleft=panel is panels[0])
        panel.spines[:].set_visible(False)
        panel.invert_yaxis()
    figure.supxlabel("Times as fast as the fastest peer, whose speed is the white line", size=10)
    figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
