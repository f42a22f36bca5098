"""Names of classes and columns stay text in all that is written, as independent readers see it."""

import csv
import io
import json
import shutil
import subprocess
from xml.etree import ElementTree

import c_library
import numpy as np
import pandas as pd
import pytest

import tensorwood.boost as xgb

FORMULAS = ["=1+1", "+SUM(A1)", "-2+3", "@cmd|' /C calc'!A0", "\uff1dA1"]
NUMBERS = ["007", "1e3", "-1.50"]
MARKUP = ['say "hi", then', "a\\", "\\N \\l", "<b>x</b>", "&lt; &", '"]; 9 -> 9 [', "a;b", "é 中"]
CONTROLS = {"two\nlines": "two\nlines", "a\tb": "a\\tb", "c\rd": "c\\rd", "\x1b[0m": "\\u001b[0m"}
NAMES = [*FORMULAS, *NUMBERS, *MARKUP, *CONTROLS]


def table():
    """Row `i` is the only one of class `i`, and the only one to have a 1 in column `i`."""
    return pd.DataFrame(np.eye(len(NAMES)), columns=NAMES)


@pytest.fixture(scope="module")
def classifier():
    model = xgb.XGBClassifier(n_estimators=1, max_depth=1, min_child_weight=0, base_score=0.5)
    return model.fit(table(), NAMES)


def as_cell(name):
    return f"'{name}" if name[0] in "=+-@\uff1d" and name not in NUMBERS else name


def rows(text):
    return list(csv.reader(io.StringIO(text, newline="")))


@pytest.mark.parametrize("trainer", ["python", "command"])
def test_names_in_csv(trainer, classifier, command, tmp_path):
    table().assign(y=NAMES).to_csv(tmp_path / "rows.csv", index=False, quoting=csv.QUOTE_ALL)
    if trainer == "python":
        classifier.save_model(tmp_path / "m.json")
    else:
        command("train rows.csv -l y -o m.json --rounds 1 --holdout 0 min_child_weight=0")
    saved = json.loads((tmp_path / "m.json").read_text())
    assert saved["learner"]["feature_names"] == NAMES
    loaded = xgb.XGBClassifier()
    loaded.load_model(tmp_path / "m.json")
    assert loaded.classes_.tolist() == sorted(NAMES)

    header, *predicted = rows(command("predict m.json rows.csv"))
    assert header == ["prediction", *(f"probability_{name}" for name in sorted(NAMES))]
    assert [row[0] for row in predicted] == [as_cell(name) for name in NAMES]
    header, *explained = rows(command("explain m.json rows.csv"))
    pairs = [f"{kind}:{column}" for kind in sorted(NAMES) for column in [*NAMES, "(bias)"]]
    assert header == [as_cell(pair) for pair in pairs]
    assert {len(row) for row in explained} == {len(header)}


@pytest.fixture(params=["python", "command", "c"])
def dump(request, classifier, command, tmp_path):
    """The text of all the trees, in a format, through one front door."""
    classifier.save_model(tmp_path / "m.json")

    def through(form):
        if request.param == "command":
            return command(f"dump m.json --stats --format {form}")
        package = xgb if request.param == "python" else c_library.official_package()
        booster = package.Booster(model_file=tmp_path / "m.json")
        trees = booster.get_dump(dump_format=form, with_stats=True)
        return f"[{','.join(trees)}]" if form == "json" else "\n".join(trees)

    return through


def test_names_in_json(dump):
    assert [tree["split"] for tree in json.loads(dump("json"))] == sorted(NAMES)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_names_in_graphs(dump):
    done = subprocess.run(["dot", "-Tsvg"], input=dump("dot").encode(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    for name, picture in zip(sorted(NAMES), done.stdout.split(b"<?xml")[1:], strict=True):
        nodes = ElementTree.fromstring(b"<?xml" + picture).findall(".//{*}g[@class='node']")
        *question, _gain, _cover = (line.text for line in nodes[0].findall("{*}text"))
        assert (len(nodes), "\n".join(question)) == (3, CONTROLS.get(name, name) + "<1")
