"""A run's tables with their spread and confidence intervals, for the page, CSV and LaTeX."""

import dataclasses
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from aai_jax import files
from aai_jax.inference import spreadsheets
from aai_jax.protocol.channels import tongue_columns
from aai_jax.protocol.splits import Names
from aai_jax.report import table

CONFIDENCE = 0.95
MEASURES = {"rmse_mm": "RMSE, mm", "pcc": "PCC"}
HPRC_SPEAKERS = ["F01", "F02", "F03", "F04", "M01", "M02", "M03", "M04"]
# Tables 1 to 3 of the DP-VAE paper: RMSE in mm, and PCC.
PAPER = {
    "DP-VAE": (2.57, 0.72),
    "DP-VAE_FR": (2.63, 0.70),
    "DP-VAE_acspkEmb": (2.45, 0.73),
    "DP-VAE_cnt": (2.27, 0.78),
    "DP-VAE_spk": (2.26, 0.71),
    "DP-VAE_cnt_spk": (1.95, 0.77),
}
LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {c: f"{{{c}}}" for c in "[]*"}
LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
LATEX |= {"†": r"\dag{}"}
LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}

Cell = str | float | dict[str, float]  # A dict has "mean", and "sd" or "low" and "high".
# By system and measure, for each utterance and channel. NaN where it was not scored.
Scores = Mapping[str, Mapping[str, Float[np.ndarray, "utterance channel"]]]


def mean(values: Any, axis: int | None = None) -> Any:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # Means of nothing.
        return np.nanmean(np.asarray(values, float), axis=axis)


def shown(cell: Cell) -> str:
    if isinstance(cell, str | int):
        return str(cell)
    if isinstance(cell, float):
        return f"{cell:.2f}" if np.isfinite(cell) else "-"
    if np.isfinite(cell.get("low", np.nan)):
        return "{mean:+.3f} [{low:+.3f}, {high:+.3f}]".format(**cell)
    spread = f" ± {cell['sd']:.2f}" if np.isfinite(cell.get("sd", np.nan)) else ""
    return shown(cell["mean"]) + spread


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    title: str
    note: str
    rows: Sequence[Mapping[str, Cell]]
    unsigned: Collection[str] = ()  # Columns whose intervals are not of differences.

    def latex(self, simulated: bool) -> str:
        def escaped(text: str) -> str:
            return " ".join(text.split()).translate(str.maketrans(LATEX))

        def text(heading: str, cell: Cell) -> str:
            return shown(cell).replace("+", "") if heading in self.unsigned else shown(cell)

        cells = [list(self.rows[0]), *(map(text, row, row.values()) for row in self.rows)]
        head, *body = (" & ".join(map(escaped, row)) + r" \\" for row in cells)
        caption = escaped(f"{self.title}{' (simulated)' * simulated}. {self.note}")
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}"]
        lines += [rf"\begin{{tabular}}{{l{'r' * (len(self.rows[0]) - 1)}}}", r"\hline", head]
        return "\n".join(
            [*lines, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}", ""]
        )

    def write(self, folder: Path, simulated: bool) -> None:
        def flat(row: Mapping[str, Cell]) -> dict[str, Any]:
            cells: dict[str, Any] = {}
            for heading, cell in row.items():
                name = re.sub(r"\W+", "_", heading).lower()
                parts = cell if isinstance(cell, dict) else {"mean": cell}
                cells |= {f"{name}_{k}".removesuffix("_mean"): v for k, v in parts.items()}
            return cells | {"simulated": simulated}

        spreadsheets.write_rows(folder / f"{self.name}.csv", list(map(flat, self.rows)))
        with files.atomically(folder / f"{self.name}.tex") as partial:
            partial.write_text(self.latex(simulated), encoding="utf-8", errors="replace")


def heading(results: Mapping[str, Any]) -> str:
    if results["protocol"] == "speaker-dependent" and len(results["speakers"]) > 1:
        origin, kind = results["origin"], "simulated " * results["simulated"]
        return (
            f"Results are speaker-dependent: held-out sentences of {len(results['speakers'])} "
            f"{kind}speakers. Targets: {table.ORIGINS[origin]} ({origin})."
        )
    return table.heading(results)


def by_group(values: Float[np.ndarray, "utterance channel"], groups: Names) -> np.ndarray:
    """Means over channels, and then over each group's utterances, in the order of the names."""
    each, (_, group_of) = mean(values, 1), np.unique(groups, return_inverse=True)
    scored = np.isfinite(each)
    with np.errstate(invalid="ignore"):
        return np.bincount(group_of, np.where(scored, each, 0)) / np.bincount(group_of, scored)


def _spread(values: Sequence[float] | np.ndarray) -> dict[str, float]:
    known = np.array(values)[np.isfinite(values)]
    return {
        "mean": float(mean(known)),
        "sd": float(known.std(ddof=1)) if len(known) > 1 else np.nan,
    }


def paired_interval(differences: Float[np.ndarray, " pair"]) -> dict[str, float]:
    """Student's interval for their mean."""
    from scipy.special import stdtrit

    centre, deviation = _spread(differences).values()
    pairs = max(int(np.isfinite(differences).sum()), 2)
    half = float(stdtrit(pairs - 1, (1 + CONFIDENCE) / 2)) * deviation / pairs**0.5
    return {"mean": centre, "low": centre - half, "high": centre + half}


def systems(results: Mapping[str, Any]) -> Table:
    def row(name: str, own: Mapping[str, Any]) -> dict[str, Cell]:
        def over_speakers(measure: str, part: str | None = None) -> Cell:
            found = [(fold[part] if part else fold)[measure] for fold in own["folds"].values()]
            return _spread(np.array(found, float))

        parts = {"": None, "tongue ": "tongue", "unseen ": "unseen_sentences"}
        cells = {
            f"{prefix}{title}": over_speakers(measure, part)
            for prefix, part in parts.items()
            for measure, title in MEASURES.items()
        }
        absolute = {"absolute RMSE, mm": over_speakers("absolute_rmse_mm")}
        return {"system": name + table.marks(own), **cells, **absolute}

    note = f"{heading(results)} After ± stands the standard deviation between speakers. "
    rows = [row(*entry) for entry in results["systems"].items()]
    return Table("systems", "Scores", note + " ".join(table.footnotes(results)), rows)


def differences(scores: Scores, reference: str, units: Names, unit: str) -> Table:
    def cell(name: str, measure: str) -> Cell:
        return paired_interval(by_group(scores[name][measure] - scores[reference][measure], units))

    rows = [
        {"system": name, **{title: cell(name, measure) for measure, title in MEASURES.items()}}
        for name in scores
        if name != reference
    ]
    note = (
        f"Each system less {reference}, paired by {unit}, with a {CONFIDENCE:.0%} t-interval. "
        "The intervals are not corrected for the number of comparisons."
    )
    return Table("differences", f"Differences from {reference}", note, rows)


def grouped(
    kind: str, own: Mapping[str, np.ndarray], groups: Names, channels: Sequence[str], note: str
) -> Table:
    scored, tongue = np.isfinite(own["rmse_mm"]).any(axis=1), tongue_columns(channels)
    names, counts = np.unique(groups[scored], return_counts=True)
    columns = {
        f"{prefix}{title}": by_group(own[measure][scored][:, chosen], groups[scored]).tolist()
        for prefix, chosen in (("", slice(None)), ("tongue ", tongue))
        for measure, title in MEASURES.items()
    }
    rows = [
        {kind: name, "utterances": count, **{title: v[at] for title, v in columns.items()}}
        for at, (name, count) in enumerate(zip(names.tolist(), counts.tolist(), strict=True))
    ]
    return Table(f"by-{kind.replace(' ', '-')}", f"By {kind}", note, rows)


def by_channel(
    own: Mapping[str, np.ndarray], speakers: Names, channels: Sequence[str], note: str
) -> Table:
    rows = [
        {"channel": channel}
        | {t: _spread(by_group(own[m][:, [at]], speakers)) for m, t in MEASURES.items()}
        for at, channel in enumerate(channels)
    ]
    return Table("by-channel", "By channel", note, rows)


def is_hprc(results: Mapping[str, Any], names: Names) -> bool:
    whole = results["speakers"] == HPRC_SPEAKERS and results["protocol"] == "speaker-independent"
    named = all(re.match(r"[FM]0\d_B\d+_S\d+", name, re.IGNORECASE) for name in names)
    return whole and named and not results["simulated"]


def beside_paper(results: Mapping[str, Any]) -> Table:
    config = results["config"]
    rows = [
        {"system": name}
        | {title: float(np.array(own[measure], float)) for measure, title in MEASURES.items()}
        | {f"paper's {title}": v for title, v in zip(MEASURES.values(), PAPER[name], strict=True)}
        for name, own in results["systems"].items()
        if name in PAPER
    ]
    note = (
        "The protocols differ. The paper's targets are mean-normalised with the origin at the jaw; "
        f"ours are {table.ORIGINS[results['origin']]}. It states no validation split; we hold out "
        f"{config['data']['validation_share']:.0%} of the training speakers' sentences. Its KL "
        f"weight is 1; ours is {config['vae']['kl_weight']:g}. We trim silence by "
        f"{config['data']['trim']}, and average each utterance's "
        f"scores. This run has {results['utterances']} utterances, {len(results['channels'])} "
        f"channels to its 12, and width {config['network']['width']} to its 128."
    )
    return Table("paper", "Beside the DP-VAE paper (Fang)", note, rows)
