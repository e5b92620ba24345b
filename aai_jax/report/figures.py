"""The report's pictures, each as the address of an SVG image."""

import functools
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec

import matplotlib as mpl
import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from aai_jax.evaluation.closer_look import Look
from aai_jax.protocol.channels import FRAME_RATE
from aai_jax.protocol.splits import Names
from aai_jax.report.pages import data_address

Arguments = ParamSpec("Arguments")
History = Sequence[Mapping[str, float]]

PREDICTED, MEASURED = "#d55e00", "#222222"
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "aai",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
WIDTH = 9.6  # Inches. Margins are set by hand, as a layout engine would double the time.
MOST_NAMED_SPEAKERS = 20


def _picture(draw: Callable[Arguments, Figure]) -> Callable[Arguments, str]:
    @functools.wraps(draw)
    def address(*arguments: Arguments.args, **options: Arguments.kwargs) -> str:
        stream = io.BytesIO()
        with mpl.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # The browser has its own fonts.
            draw(*arguments, **options).savefig(stream, format="svg", metadata={"Date": None})
        return data_address("image/svg+xml", stream.getvalue())

    return address


def _panels(count: int, columns: int, height: float, right: float = 0.99) -> tuple[Figure, Any]:
    rows = -(-count // columns)
    figure, tall = Figure((WIDTH, rows * height)), rows * height
    margins = {"left": 0.06, "right": right, "top": 1 - 0.3 / tall, "bottom": 0.45 / tall}
    grid = figure.add_gridspec(rows, columns, hspace=0.55, wspace=0.25, **margins)
    return figure, [figure.add_subplot(grid[index]) for index in range(count)]


@_picture
def learning_curves(histories: Mapping[str, Sequence[History]]) -> Figure:
    figure, panels = _panels(len(histories), 3, 2.3)
    for panel, (stage, members) in zip(panels, histories.items(), strict=True):
        term = "trajectory" if "training/trajectory" in members[0][0] else "reconstruction"
        for part, colour in (("training", MEASURED), ("validation", PREDICTED)):
            for index, history in enumerate(members):
                values = [epoch.get(f"{part}/{term}", np.nan) for epoch in history]
                style = {"lw": 0.8, "alpha": 0.7, "marker": "." * (len(values) == 1)}
                label = None if index else part
                panel.plot(range(1, len(values) + 1), values, color=colour, label=label, **style)
        panel.set(title=stage, xlabel="epoch", ylabel=f"{term} loss")
        panel.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    panels[0].legend()
    return figure


@_picture
def trajectories(look: Look, channels: Sequence[str]) -> Figure:
    """Every channel at one scale, in two columns."""
    figure, panels = _panels(2, 2, 0.5 * -(-len(channels) // 2) + 0.9)
    times = np.arange(look.speech.start, look.speech.stop) / FRAME_RATE
    centre = np.nan_to_num(look.measured.mean(axis=0))
    step = max(5 * np.ceil(np.nanmax(np.ptp(look.measured, axis=0)) / 5), 5)
    for first, panel in enumerate(panels):
        names = channels[first::2]
        levels = -step * np.arange(len(names))
        for tracks, colour in ((look.measured, MEASURED), (look.predicted, PREDICTED)):
            panel.plot(times, (tracks - centre)[:, first::2] + levels, color=colour, lw=1)
        panel.set_yticks(levels, names)
        panel.set(xlabel=f"seconds; the rows are {step:g} mm apart", xlim=times[[0, -1]])
        panel.set_ylim(-step * (len(names) - 0.3), 0.8 * step)
        for label, start, end in (p for p in look.utterance.phones if p.is_speech):
            place = {"ha": "center", "va": "bottom", "rotation": 90, "fontsize": 6}
            panel.text((start + end) / 2, 0.8 * step, label[:5], color="#555", **place)
    return figure


@_picture
def embeddings(found: Mapping[str, Float[np.ndarray, "utterance _"]], speakers: Names) -> Figure:
    """The first two principal components."""
    figure, panels = _panels(len(found), len(found), 3.2, right=0.86)
    names, colours = np.unique(speakers).tolist(), mpl.colormaps["tab10"]
    for panel, (title, values) in zip(panels, found.items(), strict=True):
        left, sizes, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
        points = np.pad(left * sizes, ((0, 0), (0, 1)))[:, :2]
        lines = [
            panel.plot(
                *points[speakers == name].T, "o^s"[at // 10 % 3], ms=3, color=colours(at % 10)
            )[0]
            for at, name in enumerate(names)
        ]
        panel.set(title=title, xticks=[], yticks=[], xlabel="component 1", ylabel="component 2")
    if len(names) <= MOST_NAMED_SPEAKERS:
        figure.legend(lines, names, loc="center right")
    return figure
