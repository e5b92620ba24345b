"""What a run of fricative inversion leaves to be read: its page, its table and its model's card."""

import io
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from aai_jax import files
from aai_jax.report import fricative_table, pages, tables
from aai_jax.report.card import CARD
from aai_jax.report.run_page import PAGE, TABLES


def write_page(folder: Path, results: Mapping[str, Any], figures: Mapping[str, Path]) -> None:
    heading, note = fricative_table.heading(results), " ".join(fricative_table.notes(results))
    table = tables.Table("systems", "Systems", f"{heading} {note}", fricative_table.rows(results))
    table.write(folder / TABLES, results["simulated"])
    pages.write_page(
        folder / PAGE,
        "fricatives.html",
        title=f"Fricative inversion: {' and '.join(results['speakers'])}",
        results=results,
        tables=[table],
        shown=tables.shown,
        figures={
            t: pages.data_address("image/png", path.read_bytes()) for t, path in figures.items()
        },
        **dict.fromkeys(("notes", "curves", "examples", "probes"), ()),
    )


def write_card(folder: Path, results: Mapping[str, Any], corpus: str) -> None:
    """Users' names stand in an indented block, where they stay text."""
    console, simulated = (
        Console(file=(facts := io.StringIO()), width=92, markup=False),
        results["simulated"],
    )
    console.print(f"Trained on speaker {results['speakers'][0]} of {corpus}.\n")
    console.print(*fricative_table.summary(results), sep="\n")
    warning = "\n**It was trained on simulated speech, and says little about real speakers.**\n"
    text = f"""---
library_name: aai-jax
tags: [acoustic-to-articulatory-inversion, speech, fricatives{", simulated" * simulated}]
---

# IA-1: fricatives from one training speaker

From speech and its phone labels, it gives the lower lip inside /f v/ and the tongue tip inside the
other English fricatives, in mm. Posture and size are the training speaker's. The corpus's licence
may limit how this model is used and shared.
{warning * simulated}
```sh
aai invert MODEL speech.wav --out trajectories  # with speech.lab or speech.TextGrid beside it
```

## Training and scores

{textwrap.indent(facts.getvalue(), "    ")}"""
    with files.atomically(folder / CARD) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")
