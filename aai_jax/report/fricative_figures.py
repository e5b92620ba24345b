"""Figures 2 to 6 of the fricative paper, drawn from a run."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jaxtyping import Float
from matplotlib.figure import Figure

from aai_jax import files
from aai_jax.features.cepstra import SAMPLE_RATE, mel_edges, warped
from aai_jax.fricatives.atoms import ANALYSIS, BANDS, BEFORE, CONTEXT
from aai_jax.fricatives.slopes import evenly_chosen
from aai_jax.fricatives.speaker import Speaker
from aai_jax.protocol.channels import FRAME_RATE
from aai_jax.report.fricative_table import papers_name

PLACES = (
    ("LL", (0, 1), "lower lip, f v", "black"),
    ("TT", (2, 3), "tongue tip, θ ð", "#D55E00"),
    ("TT", (4, 5), "tongue tip, s z", "#009E73"),
    ("TT", (6, 7), "tongue tip, ʃ ʒ", "#0072B2"),
)
POINTS_A_PLACE = 800
BARS = ("IA-1", "IA-1, same speaker", "IA-2", "IA-3", "IA-1 without VTLN")

Results = Mapping[str, Any]


def _panels(rows: int, columns: int, width: float, height: float) -> tuple[Figure, np.ndarray]:
    figure = Figure((max(6.5, width * columns), height * rows + 0.6), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True)


def _legend(figure: Figure, **options: Any) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False, **options)


def _positions(speakers: Sequence[Speaker]) -> Figure:
    figure, [panels] = _panels(1, len(speakers), 4.5, 4.2)
    for panel, speaker in zip(panels, speakers, strict=True):
        for sensor, fricatives, label, colour in PLACES:
            frames = speaker.frames_of(sensor)
            frames = frames[np.isin(speaker.fricatives[frames], fricatives)]
            points = speaker.targets[sensor][frames[evenly_chosen(len(frames), POINTS_A_PLACE)]]
            x, z = (points + speaker.postures[sensor]).T
            panel.scatter(x, z, s=4, c=colour, alpha=0.6, linewidths=0, label=label)
        origin = f"mm from the mean of {speaker.anchor}"
        panel.set(title=speaker.name, xlabel=f"forward, {origin}", ylabel="up, mm", aspect="equal")
    _legend(figure, markerscale=3)
    return figure


def _warps(results: Results) -> Figure:
    figure, [[panel]] = _panels(1, 1, 6.5, 4.5)
    hertz, uses = np.linspace(0, SAMPLE_RATE / 2, 81), dict[tuple[str, float], list[str]]()
    for name, slope in results["training_slopes"].items():
        uses.setdefault((name, slope), []).append("training")
    for name, slopes in results["slopes"].items():
        uses.setdefault((name, slopes["used"]), []).append("tested")
    for index, ((name, slope), roles) in enumerate(uses.items()):
        label, style = f"{name}, {' and '.join(roles)}: {slope:.2f}", ("-", "--")[index % 2]
        panel.plot(hertz / 1000, warped(hertz, slope) / 1000, style, label=label)
    panel.set(xlabel="the speaker's frequency, kHz", ylabel="warped frequency, kHz", aspect="equal")
    panel.legend(frameon=False)
    return figure


def _relevance(results: Results, maps: Float[np.ndarray, "speaker channel offset band"]) -> Figure:
    figure, panels = _panels(len(maps), maps.shape[1], 3.4, 2.6)
    first, last = (np.array([0, CONTEXT]) - BEFORE - 0.5) * 1000 / FRAME_RATE
    ticks, centres = np.arange(1, BANDS, 4), mel_edges(ANALYSIS)[1:-1] / 1000
    for (row, column), panel in np.ndenumerate(panels):
        extent = first, last, -0.5, BANDS - 0.5
        image = panel.imshow(
            maps[row, column].T, origin="lower", aspect="auto", extent=extent, vmin=0
        )
        figure.colorbar(image, ax=panel)
        channel = results["channels"][column]
        panel.set_title(f"{results['speakers'][row]}, {papers_name(channel)} ({channel})")
        panel.set_yticks(ticks, [f"{centre:.1f}" for centre in centres[ticks]])
    figure.supxlabel("time from the articulator's frame, ms")
    figure.supylabel("warped frequency, kHz")
    return figure


def _correlations(results: Results) -> Figure:
    figure, [panels] = _panels(1, len(results["speakers"]), 4.5, 3.5)
    names = [name for name in BARS if name in results["systems"]]
    places, width = np.arange(len(results["channels"])), 0.8 / len(names)
    for panel, speaker in zip(panels, results["speakers"], strict=True):
        for index, name in enumerate(names):
            channels = results["systems"][name]["folds"][speaker]["channels"].values()
            shift = (index - (len(names) - 1) / 2) * width
            panel.bar(places + shift, [channel["pcc"] for channel in channels], width, label=name)
        panel.set_xticks(places, [f"{papers_name(c)} ({c})" for c in results["channels"]])
        panel.set(title=f"tested on {speaker}", ylabel="PCC")
    _legend(figure)
    return figure


def _sweep(results: Results) -> Figure:
    figure, [panels] = _panels(1, len(results["sweep"]), 4.5, 3.5)
    for panel, speaker in zip(panels, results["speakers"], strict=True):
        curve, slopes = results["sweep"][speaker], results["slopes"][speaker]
        panel.plot(curve["slopes"], curve["pcc"], ".-", label="IA-1")
        panel.axvline(slopes["estimated"], c="black", ls="--", label="estimated from the audio")
        if slopes["stated"]:
            panel.axvline(slopes["stated"], c="black", ls=":", label="stated")
        title = f"tested on {speaker}; {slopes['trained_on']} at {slopes['training']:.2f}"
        panel.set(title=title, xlabel="the tested speaker's slope", ylabel="mean PCC")
    _legend(figure)
    return figure


def draw(
    folder: Path,
    results: Results,
    speakers: Sequence[Speaker],
    maps: Float[np.ndarray, "speaker channel offset band"],
) -> dict[str, Path]:
    """Gives the files, by title."""
    paths = {}
    with matplotlib.rc_context({"text.parse_math": False}):  # A speaker's name stays text.
        figures = {
            "2-positions": ("Critical articulators inside fricatives", _positions(speakers)),
            "3-warps": ("Frequency warps", _warps(results)),
            "4-relevance": ("Chi-squared information of each atom", _relevance(results, maps)),
            "5-correlations": ("Correlation, averaged over input sizes", _correlations(results)),
        }
        if results["sweep"] and results["config"]["sweep"]:
            figures["6-sweep"] = "The slope, scored on the tested speaker", _sweep(results)
        for name, (title, figure) in figures.items():
            figure.suptitle(title + " (simulated)" * results["simulated"])
            paths[title] = folder / f"figure-{name}.png"
            with files.atomically(paths[title]) as partial:
                figure.savefig(partial, dpi=150)
    return paths
