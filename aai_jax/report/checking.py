"""What `aai check` prints, and its page of pictures."""

import base64
import collections
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aai_jax import files
from aai_jax.checks.findings import Sitting
from aai_jax.checks.review import NAMES_SHOWN, Review, sentence, some
from aai_jax.checks.steadiness import drift
from aai_jax.corpus.utterance import LeftOut
from aai_jax.protocol.channels import FRAME_RATE, SENSORS

TEMPLATE = Path(__file__).with_name("checking.html")
# Okabe and Ito's, which colour-blind readers tell apart.
COLOURS = "#0072b2", "#56b4e9", "#009e73", "#d55e00", "#e69f00", "#cc79a7", "#000000", "#999999"
CLOUD_POINTS = 4000
REASONS_SHOWN = 20


class SpeakerRow(NamedTuple):
    speaker: str
    utterances: int
    minutes: float
    sensors: str


def _rows(review: Review) -> Iterator[SpeakerRow]:
    kept = review.prepared
    for sitting in review.sittings:
        own = kept.sittings.get((sitting.speaker, sitting.session), np.empty(0, int))
        minutes = kept.lengths[own].sum() / FRAME_RATE / 60
        yield SpeakerRow(sitting.title, len(own), minutes, " ".join(sitting.sensors))


def totals(review: Review) -> str:
    kept = review.prepared
    speakers, hours = len(set(kept.speakers)), kept.lengths.sum() / FRAME_RATE / 3600
    return (
        f"{speakers} {'simulated ' * kept.simulated}speaker{'s' * (speakers != 1)}, "
        f"{len(kept.names)} utterances, {hours:.3f} hours of speech. {len(kept.left_out)} left out."
    )


def verdict(review: Review) -> str:
    grave, kept = len(review.grave), review.prepared
    if grave:
        return f"Not fit to train on: {grave} fault{'s' * (grave > 1)} would make a model wrong."
    if len(set(kept.speakers)) == len(set(kept.sentences)) == 1:
        return "No fault, but training needs more than one sentence by one speaker."
    return f"Fit to train on{', with warnings' * bool(review.findings)}."


def _by_reason(left_out: Sequence[LeftOut]) -> list[list[LeftOut]]:
    """Reasons that differ in their figures alone go together."""
    groups = collections.defaultdict(list)
    for entry in left_out:
        groups[re.sub(r"[-+]?\d[\d.]*", "", entry.reason)].append(entry)
    return list(groups.values())


def left_out_lines(left_out: Sequence[LeftOut], where_else: str) -> Iterator[str]:
    """A line for each kind of reason, so that a common one hides no other."""
    groups = _by_reason(left_out)
    for group in groups[:REASONS_SHOWN]:
        alike = " (the first's figures)" * (len({entry.reason for entry in group}) > 1)
        yield f"Left out {some([entry.name for entry in group])}: {group[0].reason}{alike}."
    if len(groups) > REASONS_SHOWN or any(len(group) > NAMES_SHOWN for group in groups):
        yield where_else


def lines(review: Review) -> Iterator[str]:
    rows = list(_rows(review))
    width = max((len(row.speaker) for row in rows), default=0)
    yield totals(review)
    for speaker, utterances, minutes, sensors in rows:
        yield f"  {speaker:<{width}} {utterances:6d} utterances {minutes:7.1f} min   {sensors}"
    yield from left_out_lines(review.prepared.left_out, "The page lists all that were left out.")
    for finding in review.findings:
        yield f"{'FAULT' if finding.fault.grave else 'Warning'} for {sentence(finding)}"
    yield verdict(review)


def _picture(sitting: Sitting) -> str:
    """A PNG in base64. The clouds' outliers stay in, since they are what one looks for."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure((11, 3.6), layout="constrained")
    axes = figure.subplot_mosaic([["cloud", "x"], ["cloud", "z"]], width_ratios=[1, 1.15])
    cloud, plane = sitting.cloud[:: -(-len(sitting.cloud) // CLOUD_POINTS)], axes["cloud"]
    centres, order = np.median(sitting.means, axis=0), [*dict.fromkeys(SENSORS + sitting.sensors)]
    trends, ink = drift(sitting), max(0.25, 1 - len(cloud) / 2000)
    for at, sensor in enumerate(sitting.sensors):
        colour = COLOURS[order.index(sensor) % len(COLOURS)]
        plane.plot(*cloud[:, at].T, ".", color=colour, markersize=3, alpha=ink, mew=0)
        box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": colour, "alpha": 0.85}
        plane.annotate(sensor, tuple(centres[at]), ha="center", va="center", size=9, bbox=box)
        for axis, track in zip("xz", (sitting.means[:, at] - centres[at]).T, strict=True):
            axes[axis].plot(np.arange(len(track)) + 1, track, ".", color=colour, ms=2, alpha=0.5)
            trend = trends[:, at, "xz".index(axis)]
            middles = np.arange(len(trend)) + 1 + (len(track) - len(trend)) / 2
            axes[axis].plot(middles, trend, color=colour, linewidth=1.5)
    plane.set(xlabel="x, forward (mm)", ylabel="z, up (mm)", title="Midsagittal plane")
    plane.set_aspect("equal", "datalim")
    axes["x"].set(ylabel="x (mm)", title="Drift: each utterance's mean, and a running median")
    axes["z"].set(ylabel="z (mm)", xlabel="utterance, in order of name")
    for axis in "xz":
        axes[axis].xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        low, high = axes[axis].get_ylim()
        axes[axis].set_ylim(min(low, -5), max(high, 5))
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=90)
    return base64.b64encode(buffer.getvalue()).decode()


def write_page(path: Path, title: str, review: Review) -> None:
    """One file that works offline."""
    import jinja2

    page = jinja2.Template(TEMPLATE.read_text("utf-8"), autoescape=True).render(
        title=title,
        totals=totals(review),
        verdict=verdict(review),
        review=review,
        left_out=_by_reason(review.prepared.left_out),
        sections=zip(_rows(review), map(_picture, review.sittings), strict=True),
    )
    with files.atomically(path) as partial:
        partial.write_text(page, "utf-8", "replace")
