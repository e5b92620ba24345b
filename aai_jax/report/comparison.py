"""One table of systems: scores with intervals, paired differences, and costs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.table import Table

from aai_jax.errors import InputError
from aai_jax.evaluation.runs import Run, require_one_protocol
from aai_jax.report import table, tables
from aai_jax.report.display import Display

COSTS = {
    "parameters": "parameters",
    "training_seconds": "training, s",
    "times_real_time": "times real time",
}


def _by_label(runs: Sequence[Run]) -> dict[str, tuple[Run, str]]:
    """With several runs, a system goes by as much of its folder's path as tells them apart."""
    if len(runs) == 1:
        return {name: (runs[0], name) for name in runs[0].results["systems"]}
    folders = [run.folder.resolve() for run in runs]
    shared = os.path.commonpath([folder.parent for folder in folders])
    return {
        f"{folder.relative_to(shared)}:{name}": (run, name)
        for folder, run in zip(folders, runs, strict=True)
        for name in run.results["systems"]
    }


def _find(baseline: str, systems: Mapping[str, tuple[Run, str]]) -> str:
    found = (label for label, (_, name) in systems.items() if baseline in (label, name))
    if label := next(found, None):
        return label
    raise InputError(
        f"There is no system {baseline} to pair with. Choose from {', '.join(systems)}."
    )


def _notes(runs: Sequence[Run], baseline: str, unit: str) -> list[str]:
    devices = dict.fromkeys(run.results["hardware"]["devices"] for run in runs)
    marks = (note for run in runs for note in table.footnotes(run.results) if note[0] in "*!†")
    tuned = [
        f"{run.folder} was tuned on {', '.join(speakers)}."
        for run in runs[1:]
        if (speakers := run.results.get("tuned_on"))
    ]
    return [
        tables.heading(runs[0].results),
        f"Intervals are {tables.CONFIDENCE:.0%} t-intervals over {unit}s. Differences are less "
        f"{baseline}, paired by {unit}, and not corrected for their number.",
        "Parameters are those that predict. Training is the time for one fold with its earlier "
        "stages, less compilation. Inference starts from features, so it leaves out a speech "
        f"model. Timed on {'; '.join(devices)}.",
        *dict.fromkeys(marks),
        *tuned,
    ]


def compare(runs: Sequence[Run], baseline: str = "") -> tables.Table:
    """The baseline is by default the first run's own, or else the system that it stored."""
    require_one_protocol(runs)
    systems, first = _by_label(runs), runs[0]
    config, names = first.results["config"], list(first.results["systems"])
    default = config.get("baseline") or (
        config["system"] if config["system"] in names else names[0]
    )
    baseline = _find(baseline or default, systems)
    lone = len(first.results["speakers"]) == 1
    unit, units = ("utterance", "names") if lone else ("speaker", "speakers")

    def scores(label: str, measure: str) -> np.ndarray:
        run, name = systems[label]
        return tables.mean(run.arrays[name][measure], 0)

    def interval(values: np.ndarray) -> dict[str, float]:
        return tables.paired_interval(tables.by_group(values, first.arrays[units]))

    def row(label: str) -> dict[str, tables.Cell]:
        run, name = systems[label]
        cells: dict[str, tables.Cell] = {
            "system": label + table.marks(run.results["systems"][name])
        }
        for measure, title in tables.MEASURES.items():
            own = scores(label, measure)
            cells[title] = interval(own)
            cells[f"{title} difference"] = interval(own - scores(baseline, measure))
        costs = run.results.get("costs", {}).get(name, {})
        known = {title: costs.get(key) for key, title in COSTS.items()}
        return cells | {title: np.nan if v is None else v for title, v in known.items()}

    rows = sorted(map(row, systems), key=lambda r: np.nan_to_num(_mean(r["RMSE, mm"]), nan=np.inf))
    note = "\n".join(_notes(runs, baseline, unit))
    return tables.Table("comparison", "Comparison", note, rows, tables.MEASURES.values())


def _mean(cell: Any) -> float:
    return cell["mean"]


def _text(heading: str, cell: Any) -> str:
    """Narrow enough for a terminal."""
    if isinstance(cell, dict):
        sign, digits = "+" * heading.endswith("difference"), 3 if "PCC" in heading else 2
        half = cell["high"] - cell["mean"]
        if sign and cell["mean"] == half == 0:
            return ""
        centre = f"{cell['mean']:{sign}.{digits}f}" if np.isfinite(cell["mean"]) else "-"
        return centre + f"±{half:.{digits}f}" * bool(np.isfinite(half))
    if isinstance(cell, str):
        return cell
    for scale, suffix in (1e6, "M"), (1e3, "k"), (1, ""):
        if cell >= 0.9995 * scale:
            return f"{cell / scale:.3g}{suffix}"
    return f"{cell:.1g}" if np.isfinite(cell) else "-"


def show(comparison: tables.Table, simulated: bool, display: Display) -> None:
    headings = "RMSE\nmm", "RMSE\ndifference", "PCC", "PCC\ndifference"
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    shown.add_column("simulated" if simulated else "system", no_wrap=True)
    for heading in (*headings, "param-\neters", "train\ns", "x real\ntime"):
        shown.add_column(heading, justify="right", no_wrap=True)
    for row in comparison.rows:
        shown.add_row(*(_text(*entry) for entry in row.items()))
    heading, *notes = comparison.note.splitlines()
    display.say(heading)
    display.say_whole(shown)
    for note in notes:
        display.say(note)


def present(folders: Sequence[Path], baseline: str, out: Path | None, display: Display) -> None:
    runs = [Run.read(folder) for folder in {f.resolve(): f for f in folders}.values()]
    comparison, simulated = compare(runs, baseline), runs[0].results["simulated"]
    show(comparison, simulated, display)
    if out:
        comparison.write(out, simulated)
        display.say(f"The same as CSV and LaTeX: {out / comparison.name}.csv and .tex.")
