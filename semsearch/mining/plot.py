"""Draw clusters on a map."""

import warnings

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from semsearch.files import PathLike, drafted

_MOST_POINTS = 2000
_MOST_LABELS = 30


def draw_map(target: PathLike, vectors: np.ndarray, numbers: np.ndarray, labels: list[str]) -> None:
    """Place a sample of the items by t-SNE. Each cluster has its number on the map, and its label beside it."""
    sample = np.random.default_rng(0).permutation(len(vectors))[:_MOST_POINTS]
    places = np.column_stack([numbers[sample]] * 2)
    if len(sample) > 3:
        places = TSNE(perplexity=min(30, len(sample) / 3), init="random", random_state=0).fit_transform(vectors[sample])
    figure = Figure(figsize=(11, 7), layout="constrained")
    axes = figure.add_subplot()
    axes.set_axis_off()
    for number, label in enumerate(labels):
        if len(own := places[numbers[sample] == number]):
            name = f"{number}: {label} ({np.sum(numbers == number):,})" if number < _MOST_LABELS else None
            colour = colormaps["tab20"]((2 * number + number // 10) % 20)
            axes.scatter(
                own[:, 0], own[:, 1], s=np.clip(8000 / len(sample), 8, 60), color=colour, label=name, linewidths=0
            )
            axes.text(np.median(own[:, 0]), np.median(own[:, 1]), str(number), weight="bold", ha="center", va="center")
    if labels:
        for text in figure.legend(loc="outside right center", frameon=False, fontsize=9).get_texts():
            text.set_parse_math(False)
    with drafted(target) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(draft, dpi=130)
