"""Runs a system on utterances of any lengths, packed into batches of two fixed sizes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from aai_jax.kernels.backend import choose_compute
from aai_jax.kernels.lanes import TILE, Frames, Grid, Lanes, PerUtterance, tiles_needed
from aai_jax.models.stage import Batch, Weights, in_millimetres, standardised
from aai_jax.models.systems import System

BATCH_TILES = (24, 64)  # A sentence; and as much as stays in a processor's cache.
PADDED_TILES = (16, 24, 48)  # Of a lane, where each utterance has its own.
PLACES = 8

Features = Float[np.ndarray, "frame coefficient"]  # Phone codes, if read, are the last column.
Positions = Float[np.ndarray, "frame channel"]
Table = Int[Array, "3 place"]  # First tiles, lengths and lanes.


class Inspection(NamedTuple):
    positions: Positions
    embeddings: dict[str, Float[np.ndarray, " _"]]  # The speaker's, and the content's mean.


def _batch(system: System, weights: Weights, speech: Frames, table: Table) -> Batch:
    grid, statistics = Grid(len(speech), speech.shape[2], table.shape[1]), weights["statistics"]
    lanes = Lanes.place(table[2], table[0], table[1], grid, choose_compute("float32"))
    no_ema = jnp.zeros((*speech.shape[:3], len(statistics["target_mean"])))
    if not system.reads_phones:
        return standardised(lanes, speech, no_ema, statistics)
    batch = standardised(lanes, speech[..., :-1], no_ema, statistics)
    return batch._replace(phones=speech[..., -1].astype(jnp.int32))


@functools.partial(jax.jit, static_argnums=0)
def _predict(
    system: System, weights: Weights, speech: Frames, table: Table, speaker: PerUtterance | None
) -> Frames:
    batch = _batch(system, weights, speech, table)
    if speaker is None or system.stage is None:
        predicted = system.predict(weights, batch)
    else:
        encodings = system.stage.encode(weights, batch) | {"speaker": speaker}
        _, predicted = system.stage.loss(weights, batch, encodings, None)
    return in_millimetres(predicted, weights["statistics"])


@functools.partial(jax.jit, static_argnums=0)
def _speakers(system: System, weights: Weights, speech: Frames, table: Table) -> PerUtterance:
    assert system.stage is not None
    return system.stage.encode(weights, _batch(system, weights, speech, table))["speaker"]


@functools.partial(jax.jit, static_argnums=0)
def _inspect(
    system: System, weights: Weights, speech: Frames, table: Table
) -> tuple[Frames, dict[str, PerUtterance]]:
    batch, embeddings = _batch(system, weights, speech, table), {}
    if system.stage is None or not system.embeds:
        predicted = system.predict(weights, batch)
    else:
        found = system.stage.encode(weights, batch)
        _, predicted = system.stage.loss(weights, batch, found, None)
        embeddings = {"speaker": found["speaker"], "content": batch.lanes.mean(found["content"])}
    return in_millimetres(predicted, weights["statistics"]), embeddings


def plan(
    lengths: Sequence[int], gap: int, window: int = 256, *, padded: bool = False
) -> list[list[int]]:
    """Which utterances share a batch: longest first, each into the first batch with room."""
    needs, planned = tiles_needed(np.array(lengths), gap).tolist(), []
    for first in range(0, len(needs), window):
        batches: list[list[int]] = []
        rooms: list[int] = []
        for item in sorted(range(first, len(needs))[:window], key=lambda item: -needs[item]):
            fitting = (i for i, room in enumerate(rooms) if room >= needs[item])
            index = next((i for i in fitting if len(batches[i]) < PLACES), len(rooms))
            if index == len(rooms):
                batches.append([])
                rooms.append(BATCH_TILES[-1])
            batches[index].append(item)
            rooms[index] -= 0 if padded else needs[item]
        planned += batches
    return planned


def _places(
    system: System, lengths: Int[np.ndarray, " _"], sizes: Sequence[int]
) -> tuple[Int[np.ndarray, "3 place"], int]:
    """The table, and the tiles of a lane."""
    needs, lanes = tiles_needed(lengths, system.gap), np.arange(len(lengths))
    first, depth, places = np.cumsum(needs) - needs, int(needs.sum()), PLACES
    if system.padded:
        first, depth, places = 0 * needs, int(needs.max()), 1 if len(lengths) == 1 else PLACES
        sizes = PADDED_TILES
    table = np.zeros((3, places), np.int32)
    table[:, : len(lengths)] = first, lengths, lanes * system.padded
    return table, next((size for size in sizes if size >= depth), 1 << depth.bit_length())


def _run(
    program: Callable[..., Any],
    system: System,
    weights: Weights,
    utterances: Sequence[Features],
    sizes: Sequence[int] = BATCH_TILES,
) -> tuple[Any, list[tuple[slice, int]]]:
    """The program's output, and each utterance's rows of the batch."""
    table, tiles = _places(system, np.array(list(map(len, utterances))), sizes)
    lanes, places = table.shape[1] if system.padded else 1, table.T[: len(utterances)]
    rows = [(slice(TILE * tile, TILE * tile + length), lane) for tile, length, lane in places]
    speech = np.zeros((tiles * TILE, lanes, utterances[0].shape[1]), np.float32)
    for own, features in zip(rows, utterances, strict=True):
        speech[own] = features
    output = program(system, weights, speech.reshape(tiles, TILE, lanes, -1), table)
    return jax.device_get(output), rows


def predict(
    system: System,
    weights: Weights,
    utterances: Sequence[Features],
    speaker: Float[np.ndarray, " width"] | None = None,
) -> list[Positions]:
    """Targets in mm, for one batch of `plan`. `speaker` replaces each utterance's own embedding."""
    speakers = None if speaker is None else np.tile(speaker.astype(np.float32), (PLACES, 1))
    output, rows = _run(functools.partial(_predict, speaker=speakers), system, weights, utterances)
    return [output.reshape(-1, *output.shape[2:])[own] for own in rows]


def embed_speakers(
    system: System, weights: Weights, utterances: Sequence[Features]
) -> list[Float[np.ndarray, " width"]]:
    output, _ = _run(_speakers, system, weights, utterances)
    return list(output[: len(utterances)])


def inspect(system: System, weights: Weights, utterances: Sequence[Features]) -> list[Inspection]:
    """In one size of batch, since a report has too little work to pay for compiling two."""
    (output, embeddings), rows = _run(_inspect, system, weights, utterances, BATCH_TILES[-1:])
    return [
        Inspection(
            output.reshape(-1, *output.shape[2:])[own], {k: v[at] for k, v in embeddings.items()}
        )
        for at, own in enumerate(rows)
    ]
