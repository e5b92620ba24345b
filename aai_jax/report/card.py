"""The card in a model's folder, in the form that the Hugging Face Hub shows."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from aai_jax.report import tables
from aai_jax.store import Description

CARD = "README.md"


def _text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))


def _markdown(table: tables.Table) -> str:
    headings = list(table.rows[0])
    rows = [headings, ["---"] * len(headings), *(map(tables.shown, r.values()) for r in table.rows)]
    return "\n".join(f"| {' | '.join(map(_text, row))} |" for row in rows)


def card(
    description: Description,
    results: Mapping[str, Any],
    corpus: str,
    minutes: float,
    notes: Sequence[str],
) -> str:
    tuned, simulated = "fine_tuning" in description.training, description.simulated
    shown = (description.system, "before", "after", "ridge", "mean")
    systems = {name: own for name, own in results["systems"].items() if name in shown}
    scores = tables.systems({**results, "systems": systems})
    whose = (
        "`after` is this model, and `before` the one that it started from."
        if tuned
        else "They are the scores of the folds' models, each trained without what it was scored "
        "on. The model that inverts is trained in the same way, with nothing held out."
    )
    warning = "\n**It was trained on simulated speech, and says little about real speakers.**\n"
    labels = "    # with its phones in speech.TextGrid"
    features = "MFCCs"
    if ssl := description.ssl:
        features = f"{ssl.model}, layer {', '.join(map(str, ssl.layers))}; install aai-jax[ssl]"
    return f"""---
library_name: aai-jax
tags: [acoustic-to-articulatory-inversion, speech{", simulated" * simulated}]
---

# {_text(description.system)}, {"fine-tuned" if tuned else "trained"} on {_text(corpus)}

It turns speech into the movement of the articulators, in mm at 100 Hz, with x forward and z up.
{warning * simulated}
```sh
aai invert MODEL speech.wav --out trajectories{labels * ("phones" in description.inputs)}
```

## Training

| | |
| --- | --- |
| Corpus | {_text(corpus)}: {results["utterances"]} utterances, {minutes:.1f} minutes of \
{"simulated " * results["simulated"]}speech |
| Speakers{", with the first model's" * tuned} | {_text(", ".join(description.training_speakers))} |
| Channels | {_text(", ".join(description.channels))} |
| Audio | {description.front_end.f_min:g} to {description.front_end.f_max:g} Hz |
| Features | {_text(features)} |
| Written by | {description.written_by} |

## Scores{" (simulated)" * results["simulated"]}

{_markdown(scores)}

{_text(scores.note)}

{" ".join([whose, *map(_text, notes)])}

## Limits

- Posture and size come from the training speakers, so they cannot be compared between talkers.
- The scores hold for speech like the corpus's. Other languages, ages and rooms are untested.
- The corpus's licence may limit how this model is used and shared.
"""
