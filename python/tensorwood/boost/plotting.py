"""Pictures of a model, drawn by matplotlib and Graphviz."""

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import Error, warn
from ._signatures import allow_positional
from .booster import booster_of
from .dmatrix import FilePath

__all__ = ["plot_importance", "plot_tree", "to_graphviz"]


@allow_positional
def plot_importance(
    booster: Any,
    *,
    ax: Any = None,
    height: float = 0.2,
    xlim: tuple[float, float] | None = None,
    ylim: tuple[float, float] | None = None,
    title: str | None = "Feature importance",
    xlabel: str | None = "Importance score",
    ylabel: str | None = "Features",
    fmap: FilePath = "",
    importance_type: str = "weight",
    max_num_features: int | None = None,
    grid: bool = True,
    show_values: bool = True,
    values_format: str = "{v}",
    **kwargs: Any,
) -> Any:
    """Draws a bar for each feature, the most important on top, and returns the axes.

    Args:
        booster: A `Booster`, an estimator, or scores by name.
        values_format: How to write a score `v` beside its bar.
        kwargs: For matplotlib's `barh`.
    """
    is_scores = isinstance(booster, Mapping)
    scores = booster if is_scores else booster_of(booster).get_score(fmap, importance_type)
    if not scores:
        raise Error("there is no importance to plot, since no tree has a split")
    if any(np.ndim(score) for score in scores.values()):
        raise Error("each feature has a score for each output; pass a dict of one output's scores")
    names = sorted(scores, key=scores.__getitem__)[-(max_num_features or 0) :]
    values = [scores[name] for name in names]

    ax = ax or _new_axes()
    places = np.arange(len(names))
    bars = ax.barh(places, values, height=height, **kwargs)
    if show_values:
        ax.bar_label(bars, [values_format.format(v=value) for value in values], padding=3)
    # Names are text, even with a dollar sign in them.
    ax.set_yticks(places, names, parse_math=False)
    ax.set_xlim(xlim or (1.1 * min(0, values[0]), 1.1 * max(0, values[-1])))
    ax.set_ylim(ylim or (-1, len(names)))
    texts = {"title": title, "xlabel": xlabel, "ylabel": ylabel}
    ax.set(**{part: text for part, text in texts.items() if text is not None})
    ax.grid(grid)
    return ax


@allow_positional
def to_graphviz(
    booster: Any,
    *,
    fmap: FilePath = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    yes_color: str | None = None,
    no_color: str | None = None,
    condition_node_params: Mapping[str, str] | None = None,
    leaf_node_params: Mapping[str, str] | None = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: str,
) -> Any:
    """Tree number `tree_idx` of a `Booster` or an estimator, as a `graphviz.Source`.

    Args:
        num_trees: The old name of `tree_idx`.
        condition_node_params: Graphviz's attributes for splits, such as `shape` and `fillcolor`.
        leaf_node_params: Those for leaves.
        kwargs: Those for the graph.
    """
    from graphviz import Source

    if num_trees is not None:
        warn("`num_trees` is deprecated; use `tree_idx`", FutureWarning)
        if tree_idx not in (0, num_trees):
            raise Error("`num_trees` and `tree_idx` differ; give only `tree_idx`")
        tree_idx = num_trees
    style = _given(
        graph_attrs=_given(rankdir=rankdir, **kwargs),
        edge=_given(yes_color=yes_color, no_color=no_color),
        condition_node_params=condition_node_params,
        leaf_node_params=leaf_node_params,
    )
    trees = booster_of(booster).get_dump(fmap, with_stats, f"dot:{json.dumps(style)}")
    if not -len(trees) <= tree_idx < len(trees):
        raise IndexError(f"`tree_idx` is {tree_idx}, but the model has {len(trees)} trees")
    return Source(trees[tree_idx])


@allow_positional
def plot_tree(
    booster: Any,
    *,
    fmap: FilePath = "",
    num_trees: int | None = None,
    rankdir: str | None = None,
    ax: Any = None,
    with_stats: bool = False,
    tree_idx: int = 0,
    **kwargs: Any,
) -> Any:
    """Draws what `to_graphviz` gives, and returns the axes. It needs Graphviz's `dot` program."""
    from matplotlib.image import imread

    graph = to_graphviz(
        booster,
        fmap=fmap,
        num_trees=num_trees,
        rankdir=rankdir,
        with_stats=with_stats,
        tree_idx=tree_idx,
        **kwargs,
    )
    picture = imread(io.BytesIO(graph.pipe(format="png")))
    ax = ax or _new_axes()
    ax.imshow(picture)
    ax.set_axis_off()
    return ax


def _new_axes() -> Any:
    from matplotlib import pyplot

    return pyplot.subplots()[1]


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value not in (None, {})}
