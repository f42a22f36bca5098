"""Small changes to documents and texts, which mostly keep their syntax."""

import base64
import copy
import json
import math
import re
from collections import defaultdict

from containers import from_safetensors, to_program

SMALL = [0, 1, -1, 2, -2, 3, 5, 64, 65, 255, 256]
HUGE = [2**20, 2**24, 2**26 - 1, 2**28, 2**31 - 1, 2**31, 2**32, 2**40, 2**62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -1.5, 1e-45, 1e-30, 3e38, -3e38, 1e300, math.inf, -math.inf, math.nan]
STRANGERS = [None, True, "", "é\0", [], {}, [[]], [None], {"": 0}, 2**64]
NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"


def number(rng, old=0):
    if rng.random() < (0.7 if isinstance(old, float) else 0.05):
        return rng.choice([*FLOATS, -old])
    return rng.choice(rng.choice([SMALL, HUGE, [old - 1, old + 1, 2 * old]]))


def octets(rng, data):
    """Overwrites, drops or repeats a few bytes."""
    at, span = rng.randrange(len(data) + 1), rng.choice([1, 1, 2, 4, 8, 40])
    word = rng.choice(SMALL + HUGE).to_bytes(8, rng.choice(["big", "little"]), signed=True)
    middle = rng.choice([rng.randbytes(span), word[:span], b"", data[at : at + span] * 2])
    return data[:at] + middle + data[at + span :] if rng.random() < 0.9 else data[:at]


def replace_match(rng, text, pattern, replace):
    if not (matches := list(re.finditer(pattern, text))):
        return text
    match = rng.choice(matches)
    return text[: match.start()] + str(replace(match[0])) + text[match.end() :]


def a_number_in(rng, text, pattern=NUMBER):
    def other(old):
        return number(rng, int(old) if old.lstrip("-").isdigit() else float(old))

    return replace_match(rng, text, pattern, other)


def swap_match(rng, text, pattern, more=()):
    """Replaces a match with another of the text's, or with one of `more`."""
    found = re.findall(pattern, text)
    return replace_match(
        rng, text, pattern, lambda _: rng.choice(rng.choice([found, more or found]))
    )


def reorder(rng, items):
    """Drops, repeats or moves some items."""
    items, at, to = list(items), rng.randrange(len(items) + 1), rng.randrange(len(items) + 1)
    part = items[at : at + rng.choice([1, 1, 2, len(items)])]
    if rng.random() < 0.6:
        del items[at : at + len(part)]
    if rng.random() < 0.6:
        items[to:to] = copy.deepcopy(part)
    return items


def document(rng, root, words=()):
    """A copy with a few places changed. Every key is as likely, however many places have it."""
    holder = [copy.deepcopy(root)]
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        places, pending = defaultdict(list), [("", holder)]
        while pending:
            name, node = pending.pop()
            for key, child in node.items() if isinstance(node, dict) else enumerate(node):
                label = key if isinstance(key, str) else f"{name}[]"
                places[label].append((node, key))
                if isinstance(child, dict | list):
                    pending.append((label, child))
        node, key = rng.choice(rng.choice(list(places.values())))
        if node is not holder and rng.random() < 0.05:
            del node[key]
        else:
            node[key] = value(rng, node[key], words)
    return holder[0]


def value(rng, old, words):
    if rng.random() < 0.08:
        return copy.deepcopy(rng.choice([*STRANGERS, [old], str(old), number(rng)]))
    if isinstance(old, list):
        return reorder(rng, old)
    if isinstance(old, dict):
        return dict(reorder(rng, old.items()))
    if not isinstance(old, str):
        return number(rng, old or 0)
    if old.startswith('{"') and old.endswith("}"):
        return json.dumps(document(rng, json.loads(old), words))
    if old.startswith("loss:"):
        return loss(rng, old)
    return a_number_in(rng, old) if re.search(NUMBER, old) else rng.choice([*words, "", "c"])


STEPS = [
    "detach",
    "neg",
    "sqrt",
    "exp",
    "log",
    "lgamma",
    "erfinv",
    "sub",
    "div",
    "fmod",
    "pow",
    "polygamma",
    "lt",
    "slope",
    "where",
]


def loss(rng, text):
    if (found := re.search("program=([^;]+)", text)) and rng.random() < 0.8:
        changed = program(rng, base64.b64decode(found[1]))
        return text.replace(found[1], base64.b64encode(changed).decode())
    if found:
        return a_number_in(rng, text, r"(?<=s=)\d+")
    return rng.choice(
        [
            lambda: a_number_in(rng, text),
            lambda: a_number_in(rng, text, rf"(?<=number ){NUMBER}"),
            lambda: swap_match(rng, text, r"(?<= )\d+\b"),
            lambda: swap_match(rng, text, r"(?<=,)[a-z]\w+", STEPS),
            lambda: ",".join(reorder(rng, text.split(","))),
        ]
    )()


TYPES = [
    "int",
    "float",
    "bool",
    "str",
    "None",
    "Any",
    "Tensor",
    "List[int]",
    "List[Tensor]",
    "Optional[int]",
    "Tuple[]",
]
TYPES += ["Dict[str, int]", "Tensor(float64, [2, ?])", "Union[int, str]", "List[Any]", "number"]


def graph(rng, text):
    """Changes the text of graphs, often in a way that their types allow."""
    types = dict(re.findall(r"(%[\w.]+) : (\w+)", text))

    def alike(name):
        return rng.choice([other for other in types if types[other] == types.get(name)] or [name])

    for _ in range(rng.choice([1, 1, 2, 4])):
        text = rng.choice(
            [
                lambda t: replace_match(rng, t, r"%[\w.]+(?=[,)])", alike),
                lambda t: replace_match(rng, t, r"%[\w.]+(?=[,)])", alike),
                lambda t: a_number_in(rng, t, rf"(?<=[\[( ]){NUMBER}(?=[\]),])"),
                lambda t: a_number_in(rng, t, rf"(?<=Constant\[){NUMBER}"),
                lambda t: swap_match(rng, t, r"%[\w.]+"),
                lambda t: swap_match(rng, t, r"\w+::[\w.]+"),
                lambda t: swap_match(rng, t, r"True|False|None", ["True", "False", "None"]),
                lambda t: swap_match(rng, t, r"\b(?:int|float|bool|str|Tensor)\b", TYPES),
                lambda t: swap_match(rng, t, r'"[^"\n]*"', ['""', '"é"', '"{:9999999999}"']),
                lambda t: swap_match(rng, t, r"\w+|[^\w\s]"),
                lambda t: "\n".join(reorder(rng, t.splitlines())),
            ]
        )(text)
    return text


def program(rng, data):
    header, body = from_safetensors(data)
    metadata = header["__metadata__"]
    kind = rng.random()
    if kind < 0.2 and body:
        body = (octets(rng, body) + body)[: len(body)]
    elif kind < 0.25 and (key := "tensorwood.extra.python.modules") in metadata:
        metadata[key] = json.dumps(document(rng, json.loads(metadata[key])))
    else:
        text = metadata["tensorwood.program"]
        metadata["tensorwood.program"] = graph(
            rng, text if kind < 0.3 else re.sub(" @ .*", "", text)
        )
    return to_program(header, body)
