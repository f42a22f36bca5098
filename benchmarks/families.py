"""Each family of tensor operations on large inputs: `python families.py [FAMILY [WORD...]]`.

A family is a file in ops/, and words keep only the cases whose titles have one of them.
"""

import runpy
import sys
from pathlib import Path

from timing import in_turns, installed, report

FAMILIES = Path(__file__).with_name("ops")
LIBRARIES = installed("torch", "tensorwood")


def race(family: Path, words: list[str]) -> None:
    leads = []
    for title, make in runpy.run_path(str(family))["CASES"].items():
        if not words or any(word in title for word in words):
            works = {name: make(t) for name, t in LIBRARIES.items()}
            leads.append(report(title, in_turns(works, 0.06)) or 0.0)
    low, *_, high = ordered = sorted(leads * 2)
    print(f"== {family.stem}: leads {low:.2f}x to {high:.2f}x, median {ordered[len(leads)]:.2f}x")


if __name__ == "__main__":
    sys.path.append(str(FAMILIES))
    name, *words = sys.argv[1:] or ["[a-z]*"]
    for family in sorted(FAMILIES.glob(f"{Path(name).stem}.py")):
        race(family, words)
