"""Sorting, selecting, searching and counting."""

from indexing import below, case, normal

LONG = 1 << 20


def vector(t):
    return normal(t, LONG)


def short_rows(t):
    return normal(t, 1024, 50)


def square(t):
    return normal(t, 1024, 1024)


def categories(t):
    return below(t, 1000, LONG)


CASES = {
    "sort": case(lambda t, x: x.sort(), vector),
    "sort, float64": case(lambda t, x: x.sort(), lambda t: vector(t).double() / 3),
    "sort, int64": case(lambda t, x: x.sort(), lambda t: below(t, 1 << 40, LONG)),
    "sort, categories": case(lambda t, x: x.sort(), categories),
    "sort rows of 50": case(lambda t, x: x.sort(descending=True), short_rows),
    "sort rows of 1024": case(lambda t, x: x.sort(), square),
    "sort columns": case(lambda t, x: x.sort(0), square),
    "topk": case(lambda t, x: x.topk(100), vector),
    "topk of rows of 50": case(lambda t, x: x.topk(5), short_rows),
    "topk of rows of 1024": case(lambda t, x: x.topk(10), square),
    "median": case(lambda t, x: x.median(), vector),
    "median of columns": case(lambda t, x: x.median(0), square),
    "49 quantiles": case(lambda t, x: x.view(-1, 16).quantile(t.linspace(0, 1, 49), 0), vector),
    "unique": case(lambda t, x: x.unique(), categories),
    "unique, inverse": case(lambda t, x: x.unique(True, True, True), vector),
    "unique_consecutive": case(lambda t, x: x.unique_consecutive(), categories),
    "bucketize": case(lambda t, x: t.bucketize(x, t.linspace(-3, 3, 255)), vector),
    "isin": case(lambda t, x: t.isin(x, x[:10]), categories),
    "bincount": case(lambda t, x: x.bincount(), categories),
    "histc": case(lambda t, x: x.histc(), vector),
}
