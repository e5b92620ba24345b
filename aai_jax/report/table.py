"""The table that ends a run."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table

from aai_jax.corpus.utterance import LeftOut
from aai_jax.evaluation.results import RESULTS
from aai_jax.report.checking import left_out_lines
from aai_jax.report.display import Display

LEFT_OUT_SHOWN = 10
ORIGINS = {
    "speaker_mean": "displacement from each speaker's mean",
    "jaw": "position from each speaker's mean jaw",
    "running": "displacement from a running mean",
}
HEADINGS = (
    "RMSE\nmm",
    "PCC",
    "tongue\nRMSE",
    "tongue\nPCC",
    "unseen\nRMSE",
    "unseen\nPCC",
    "absolute\nRMSE",
)


def say_left_out(left_out: Sequence[LeftOut], display: Display) -> None:
    for line in left_out_lines(left_out, f"{RESULTS} lists all that were left out."):
        display.say(line)


def _row(scores: Mapping[str, Any]) -> list[str]:
    parts = scores, scores["tongue"], scores["unseen_sentences"]
    values = [part[name] for part in parts for name in ("rmse_mm", "pcc")]
    return [
        "-" if value is None else f"{value:.2f}" for value in (*values, scores["absolute_rmse_mm"])
    ]


def heading(results: Mapping[str, Any]) -> str:
    origin, speakers = results["origin"], results["speakers"]
    kind = "simulated speaker" if results["simulated"] else "speaker"
    scored = f"Mean over {len(speakers)} held-out {kind}s"
    if results.get("protocol") == "speaker-dependent":
        scored = f"Results are speaker-dependent: held-out sentences of one {kind}, {speakers[0]}"
    elif (folds := len(results.get("folds", speakers))) < len(speakers):
        scored += f", in {folds} groups"
    if tuned := results.get("tuned_on"):
        scored += f", tuned on these speakers ({', '.join(tuned)})"
    return f"{scored}. Targets: {ORIGINS[origin]} ({origin})."


def marks(scores: Mapping[str, Any]) -> str:
    """What stands after a system's name. `footnotes` explains it."""
    reads = " *" * scores["oracle"] + " †" * scores.get("phones", False)
    return reads + " !" * bool(scores["failed_folds"])


def results_table(results: Mapping[str, Any]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("simulated" if results["simulated"] else "system", no_wrap=True)
    for title in HEADINGS:
        table.add_column(title, justify="right")
    for name, scores in results["systems"].items():
        table.add_row(name + marks(scores), *_row(scores))
    return table


def footnotes(results: Mapping[str, Any]) -> list[str]:
    systems = results["systems"]
    notes = [
        "unseen: sentences that no one trained on. absolute: the speaker's posture counts too."
    ]
    if (anchor := results.get("anchor", "JAW")) != "JAW":
        notes.append(f"Sensor {anchor} stands for the jaw, as the origin of absolute positions.")
    if any(scores["oracle"] for scores in systems.values()):
        notes.append("* An oracle: it sees the held-out speaker's EMA.")
    if any(scores.get("phones") for scores in systems.values()):
        notes.append("† It reads the held-out utterance's phone labels.")
    return notes + [
        f"! {name} diverged for {', '.join(scores['failed_folds'])}, which its means leave out."
        for name, scores in systems.items()
        if scores["failed_folds"]
    ]
