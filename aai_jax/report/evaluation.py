"""What `aai evaluate` prints."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table

from aai_jax.report.display import Display
from aai_jax.report.table import LEFT_OUT_SHOWN, ORIGINS


def _cells(scores: Mapping[str, Any]) -> list[str]:
    values = [part[name] for part in (scores, scores["tongue"]) for name in ("rmse_mm", "pcc")]
    return ["-" if v is None else f"{v:.2f}" for v in (*values, scores["absolute_rmse_mm"])]


def show(summary: Mapping[str, Any], display: Display) -> None:
    for entry in summary["left_out"][:LEFT_OUT_SHOWN]:
        display.say(f"Left out {entry['name']}: {entry['reason']}.")
    speakers, trained_on = summary["speakers"], summary["trained_on"]
    count = sum(own["utterances"] for own in speakers.values())
    display.say(
        f"{summary['system']} on {count} {'simulated ' * summary['simulated']}"
        f"utterance{'s' * (count > 1)} ({len(summary['left_out'])} left out) and "
        f"{len(summary['channels'])} channels. Targets: {ORIGINS[summary['origin']]}."
    )
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("simulated" if summary["simulated"] else "speaker")
    for title in ("utterances", "RMSE\nmm", "PCC", "tongue\nRMSE", "tongue\nPCC", "absolute\nRMSE"):
        table.add_column(title, justify="right")
    for name, own in speakers.items():
        table.add_row(
            name + " *" * (name in (trained_on or ())), str(own["utterances"]), *_cells(own)
        )
    table.add_row("mean", str(count), *_cells(summary))
    display.say(table)
    if trained_on:
        display.say(
            f"* The model was trained on speakers of these names: {', '.join(trained_on)}. Their "
            "scores flatter it. --held-out takes the fold without each, where the model has one."
        )
    elif trained_on is not None:
        display.say("No speaker was scored by weights that were trained on a speaker of that name.")
