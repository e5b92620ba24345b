"""The table that ends a run of fricative inversion."""

from collections.abc import Iterator, Mapping
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from aai_jax.protocol.channels import sensor_and_axis

MEANINGS = {
    "IA-1": "relevant atoms and VTLN, trained on the other speaker",
    "IA-1, same speaker": "relevant atoms, trained on other sentences",
    "IA-2": "adjacent frames, trained on the same speaker's other sentences",
    "IA-3": "adjacent frames, trained on the other speaker",
    "IA-1, sizes pooled": "as the stored model estimates",
    "phone means": "the other speaker's mean for each label, without audio",
}


def papers_name(channel: str) -> str:
    sensor, axis = sensor_and_axis(channel)
    return sensor.lower() + axis.replace("z", "y")


def rows(results: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"system": name, "tested on": speaker}
        | {f"{papers_name(c)} {c}": own["pcc"] for c, own in scores["channels"].items()}
        | {"mean": scores["pcc"], "RMSE mm": scores["rmse_mm"]}
        for name, system in results["systems"].items()
        for speaker, scores in system["folds"].items()
    ]


def _table(results: Mapping[str, Any]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("simulated" if results["simulated"] else "system", no_wrap=True)
    table.add_column("tested on")
    for title in list(rows(results)[0])[2:]:
        table.add_column(title.replace(" ", "\n"), justify="right")
    for name, speaker, *values in map(dict.values, rows(results)):
        first = speaker == results["speakers"][0]
        table.add_row(name * first, Text(speaker), *(f"{value:.2f}" for value in values))
    return table


def notes(results: Mapping[str, Any]) -> Iterator[str]:
    systems, wanted = results["systems"], results["config"]["mixture"]["components"]
    yield " ".join(f"{name}: {MEANINGS[name]}." for name in systems if name in MEANINGS)
    ranked = sorted(systems.keys() & {"IA-1", "IA-2", "IA-3"}, key=lambda n: -systems[n]["pcc"])
    if len(ranked) > 1:
        yield "Best first: " + ", ".join(f"{n} {systems[n]['pcc']:.2f}" for n in ranked) + "."
    for name, slope in results["slopes"].items():
        source = "estimated from the audio"
        if slope["used"] != slope["estimated"]:
            source = f"as stated; the audio gives {slope['estimated']:.2f}"
        yield (
            f"Against {slope['trained_on']} at {slope['training']:.2f}, the slope of {name} is "
            f"{slope['used']:.2f} ({source})."
        )
    fewest = min(
        count
        for system in systems.values()
        for scores in system["folds"].values()
        for channel in scores["channels"].values()
        for count in channel["components"]
    )
    if fewest < wanted:
        yield (
            f"Frames are too few for {wanted} components, so some mixtures have as few as "
            f"{fewest}. The results list each."
        )


def heading(results: Mapping[str, Any]) -> str:
    kind, alone = "simulated " * results["simulated"], len(results["speakers"]) == 1
    caveat = " There is one speaker, so all rows are speaker-dependent." * alone
    return f"PCC inside {kind}fricatives, averaged over the input sizes.{caveat}"


def summary(results: Mapping[str, Any]) -> list[str | Table]:
    return [heading(results), _table(results), *notes(results)]
