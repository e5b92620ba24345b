"""The tables and the plot that end a sweep, from what sweep.json holds."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rich import box
from rich.console import RenderableType
from rich.table import Table

from aai_jax import files

Record = Mapping[str, Any]

RANKS_SHOWN = 20
PANELS_ACROSS = 3
MARKS = {"complete": ("o", "tab:blue"), "pruned": ("x", "tab:orange")}


def _score(trial: Record) -> float:
    return min(trial["curve"], default=math.inf)


def _number(value: Any, form: str = ".3g") -> str:
    if value is None or value == math.inf:
        return "-"
    return format(value, form) if isinstance(value, float) else str(value)


def _label(record: Record) -> str:
    return " (simulated)" * record["simulated"]


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in headings:
        table.add_column(heading.replace(".", ".\n"), justify="right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def round_line(record: Record, trials_left: int) -> str:
    study = record["studies"]["all"]
    best = math.inf if study["best"] is None else _score(study["trials"][study["best"]])
    return (
        f"{trials_left} trials left in each study. Best validation RMSE on all speakers"
        f"{_label(record)}: {_number(best, '.3f')} mm."
    )


def tables(record: Record) -> list[RenderableType]:
    names = [parameter["name"] for parameter in record["config"]["space"]]

    def cells(trial: Record) -> list[str]:
        values = (_number(trial["values"][name]) for name in names)
        return [str(trial["number"]), *values, _number(_score(trial), ".3f")]

    trials = record["studies"]["all"]["trials"]
    ranked = sorted(trials, key=lambda t: (t["state"] != "complete", _score(t)))[:RANKS_SHOWN]
    headings = ["trial", *names, "validation\nRMSE mm"]
    parts: list[RenderableType] = [
        f"\nThe all-speaker study, best first{_label(record)}:",
        _table(
            [*headings, "epochs", "state"],
            [[*cells(t), str(len(t["curve"])), t["state"]] for t in ranked],
        ),
    ]
    chosen = {
        study["held_out"]: study["trials"][study["best"]]
        for study in record["studies"].values()
        if study["held_out"] is not None and study["best"] is not None
    }
    if not chosen:
        return parts
    scores = np.array(
        [[t["held_out"][m] for m in ("rmse_mm", "pcc")] for t in chosen.values()], float
    )
    labels = [[name, *cells(trial)] for name, trial in chosen.items()] + [
        ["mean", *[""] * len(headings)]
    ]
    rows = [
        [*label, *(f"{score:.2f}" for score in own)]
        for label, own in zip(labels, [*scores, scores.mean(0)], strict=True)
    ]
    return [
        *parts,
        f"\nEach fold's own choice, scored on the speaker that it never saw{_label(record)}:",
        _table(["fold", *headings, "RMSE\nmm", "PCC"], rows),
    ]


def draw(record: Record, path: Path) -> None:
    from matplotlib.figure import Figure  # Slow to import.

    space, trials = record["config"]["space"], record["studies"]["all"]["trials"]
    shape = math.ceil(len(space) / PANELS_ACROSS), min(len(space), PANELS_ACROSS)
    figure = Figure((1.5 + 3.3 * shape[1], 0.5 + 3 * shape[0]), layout="constrained")
    panels = figure.subplots(*shape, sharey=True, squeeze=False).ravel()
    for panel, parameter in zip(panels, space, strict=False):
        name, choices = parameter["name"], parameter["values"]
        for state, (marker, colour) in MARKS.items():
            own = [trial for trial in trials if trial["state"] == state]
            places = [trial["values"][name] for trial in own]
            places = list(map(choices.index, places)) if choices else places
            panel.plot(places, list(map(_score, own)), marker, color=colour, label=state)
        if choices:
            panel.set_xticks(range(len(choices)), list(map(_number, choices)))
            panel.set_xlim(-0.5, len(choices) - 0.5)
        elif parameter["log"]:
            panel.set_xscale("log")
        panel.set_xlabel(name)
    for panel in panels[len(space) :]:
        panel.remove()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center")
    figure.supylabel("validation RMSE, mm", fontsize="medium")
    figure.suptitle(f"Trials of the all-speaker study{_label(record)}")
    with files.atomically(path) as partial:
        figure.savefig(partial, dpi=130)
