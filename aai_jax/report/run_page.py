"""report.html, and the tables beside it."""

import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aai_jax.evaluation import closer_look
from aai_jax.evaluation.closer_look import Look
from aai_jax.features.cepstra import resampled
from aai_jax.features.prepared import Prepared
from aai_jax.protocol.channels import tongue_columns
from aai_jax.report import figures, pages, tables
from aai_jax.report.tables import Table

PAGE, TABLES = "report.html", "tables"
RATES = {"N": "normal", "F": "fast"}  # As HPRC's names end.
EXAMPLES = {"Best": 0.0, "Median": 0.5, "Worst": 1.0}


@dataclasses.dataclass(frozen=True)
class Run:
    title: str
    notes: Sequence[str]
    results: Mapping[str, Any]
    prepared: Prepared
    scores: tables.Scores
    system: str  # The one that is looked at closely.
    reference: str  # The one that the others are compared with.
    histories: Mapping[str, Sequence[figures.History]]
    looks: Sequence[Look]
    embeddings: Mapping[str, np.ndarray]  # A row for each look.


def _by_rate(run: Run) -> Iterator[Table]:
    own, prepared = run.scores[run.system], run.prepared
    marks = [re.search(r"_([NF])$", name) for name in prepared.names]
    if all(marks) and len({mark[1] for mark in marks if mark}) > 1:
        rates = np.array([RATES[mark[1]] for mark in marks if mark])
        yield tables.grouped(
            "speaking rate", own, rates, prepared.channels, f"Scores of {run.system}."
        )
    elif looks := [look for look in run.looks if look.phones_a_second]:
        speeds, indices = [look.phones_a_second for look in looks], [look.index for look in looks]
        edges = np.quantile(speeds, [1 / 3, 2 / 3])
        rates = np.array(["1 slow", "2 middle", "3 fast"])[np.digitize(speeds, edges)]
        note = (
            f"{run.system}, on {len(looks)} utterances. The thirds part at {edges[0]:.1f} and "
            f"{edges[1]:.1f} phones a second."
        )
        sample = {measure: values[indices] for measure, values in own.items()}
        yield tables.grouped("speaking rate", sample, rates, prepared.channels, note)


def _by_phone_class(run: Run) -> Table:
    tongue, rows = tongue_columns(run.prepared.channels), []
    for kind, errors in closer_look.errors_by_phone_class(run.looks).items():
        rmse = np.sqrt(tables.mean(errors**2, 0))
        means = {"RMSE, mm": tables.mean(rmse), "tongue RMSE, mm": tables.mean(rmse[tongue])}
        rows.append({"phone class": kind, "frames": len(errors), **means})
    note = f"{run.system}, over the labelled frames of {len(run.looks)} utterances."
    return Table("by-phone-class", "By phone class", note, rows)


def _tables(run: Run) -> Iterator[Table]:
    prepared, own = run.prepared, run.scores[run.system]
    yield tables.systems(run.results)
    if run.results["protocol"] == "speaker-dependent":
        yield tables.differences(run.scores, run.reference, prepared.sentences, "sentence")
    else:
        yield tables.differences(run.scores, run.reference, prepared.speakers, "speaker")
    if tables.is_hprc(run.results, prepared.names):
        yield tables.beside_paper(run.results)
    yield tables.grouped(
        "speaker", own, prepared.speakers, prepared.channels, f"Scores of {run.system}."
    )
    note = f"{run.system}, with the standard deviation between speakers."
    yield tables.by_channel(own, prepared.speakers, prepared.channels, note)
    yield from _by_rate(run)
    yield _by_phone_class(run)


def _examples(run: Run) -> Iterator[dict[str, str]]:
    own = {name: tables.mean(values, 1) for name, values in run.scores[run.system].items()}
    ranked = sorted(run.looks, key=lambda look: own["rmse_mm"][look.index])
    places = {round(share * (len(ranked) - 1)): title for title, share in EXAMPLES.items()}
    for place, title in places.items() if ranked else ():
        look, utterance = ranked[place], ranked[place].utterance
        sound = pages.flac(resampled(utterance.audio, utterance.sample_rate))
        yield {
            "title": f"{title} of {len(ranked)}: {utterance.speaker}, {utterance.name}",
            "details": f"RMSE {own['rmse_mm'][look.index]:.2f} mm, PCC "
            f"{own['pcc'][look.index]:.2f}. {utterance.sentence}",
            "sound": pages.data_address("audio/flac", sound),
            "picture": figures.trajectories(look, run.prepared.channels),
        }


def _identity(run: Run) -> tuple[Table | None, str]:
    indices = [look.index for look in run.looks]
    speakers, sentences = run.prepared.speakers[indices], run.prepared.sentences[indices]
    if not run.embeddings or len(set(speakers)) < 2:
        return None, ""
    rows: list[dict[str, tables.Cell]] = [
        {"input": name, "accuracy": closer_look.probe(values, speakers, sentences)}
        for name, values in run.embeddings.items()
    ]
    chance = np.unique(speakers, return_counts=True)[1].max() / len(speakers)
    note = (
        f"How often a linear classifier names the speaker of a sentence that is new to it, over "
        f"{len(indices)} utterances. Content and MFCCs are averaged over the utterance. The "
        "embeddings are the stored model's, which was trained on these speakers."
    )
    rows.append({"input": "chance", "accuracy": float(chance)})
    table = Table("speaker-identity", "Speaker identity in the embeddings", note, rows)
    return table, figures.embeddings(run.embeddings, speakers)


def write(folder: Path, run: Run) -> Path:
    shown, (probes, embeddings) = [table for table in _tables(run) if table.rows], _identity(run)
    for table in filter(None, [*shown, probes]):
        table.write(folder / TABLES, run.results["simulated"])
    pages.write_page(
        folder / PAGE,
        "report.html",
        title=run.title,
        notes=run.notes,
        results=run.results,
        tables=shown,
        shown=tables.shown,
        curves=run.histories and figures.learning_curves(run.histories),
        examples=list(_examples(run)),
        probes=probes,
        embeddings=embeddings,
    )
    return folder / PAGE
