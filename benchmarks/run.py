"""Every benchmark, and then a table of the results: `python run.py [NAME...]`.

Run it on an idle machine: a busy neighbour slows the peers far more than tensorwood.
"""

import sys

import memory
import neighbour
import predict
import train
from timing import THREADS
from workloads import WORKLOADS, Workload

import tensorwood
import tensorwood.boost

HEADINGS = (
    "Table",
    "Training lead",
    "Loss against XGBoost's",
    "Lead, 1 row",
    "100 rows",
    "All rows",
    "SHAP of 1000 rows",
    "Memory against XGBoost's",
    "Beside a busy process",
    "Same bytes",
)


def has_one_model(w: Workload) -> bool:
    """Whether the model is the same at every thread count and SIMD level."""
    models = set()
    for threads, simd in [(1, "auto"), (2, "auto"), (7, "auto"), (2, "avx2"), (2, "scalar")]:
        with tensorwood.knobs.patch("simd", simd):
            models.add(bytes(train.xgboost_model(tensorwood.boost, w, threads).save_raw()))
    return len(models) == 1


def results(name: str, w: Workload) -> list[str]:
    lead, losses = train.race(name, w)
    return [
        name,
        f"{lead:.1f}x",
        f"{losses['tensorwood.boost'] / losses['xgboost'] - 1:+.2%}",
        *(f"{lead:.1f}x" for lead in predict.race(name, w).values()),
        f"{memory.race(name, w):.0%}",
        f"{neighbour.race(name, w):.2f}x",
        "yes" if has_one_model(w) else "NO",
    ]


if __name__ == "__main__":
    rows = [results(name, WORKLOADS[name]()) for name in sys.argv[1:] or WORKLOADS]
    print(f"\n{THREADS} threads, simd={tensorwood.knobs.get('simd')}\n")
    for cells in [HEADINGS, ["---"] * len(HEADINGS), *rows]:
        print("| " + " | ".join(cells) + " |")
