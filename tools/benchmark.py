"""Times aai-jax beside a tuned PyTorch peer. docs/performance.md gives the method."""

import argparse
import dataclasses
import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import joblib
from rich.console import Console
from rich.table import Table

sys.path.insert(0, str(Path(__file__).parents[1]))

from aai_jax.config.loading import override
from aai_jax.experiments.hardware import has_nvidia_gpu
from tools.benchmarks import cases
from tools.benchmarks.cases import Case, Row
from tools.benchmarks.rows import as_peer, call, make_row, task
from tools.benchmarks.workers import Measurement, measure

GPU_GROUPS = ("steps", "drawn", "epoch", "start", "memory")
# Modules with a function `rows`.
FEATURE_GROUPS = ("sweeping", "fricatives", "checking", "inverting")
GROUPS = (*GPU_GROUPS, "prepare", "tenfold", "precision", "rivals", *FEATURE_GROUPS)
COLUMNS = ("seconds", "peer", "peer_seconds", "ratio", "compile_seconds", "peak_bytes")


def _step_tasks(case: Case, gpu: bool) -> dict[str, Measurement]:
    tasks = {
        "ours": task("ours.step", case, gpu=gpu),
        "compiled": task("theirs.step", case, gpu=gpu, compiled=True),
    }
    if not gpu or (case.members > 1 and case.seconds is None):
        tasks["eager"] = task("theirs.step", case, gpu=gpu, compiled=False)
    if gpu and case.members > 1:
        plain = dataclasses.replace(case, config=override(case.config, {"engine.kernels": False}))
        tasks["kernels off"] = task("ours.step", plain, gpu=gpu)
    return tasks


def _step_rows(work: Sequence[Case], gpu: bool) -> Iterator[Row]:
    checked = {(case.stage, case.config.network): case for case in work}.values()
    tasks = [task("agreement.check", case, gpu=gpu) for case in checked]
    tasks += [own for case in work for own in _step_tasks(case, gpu).values()]
    measured = measure(tasks, side_by_side=joblib.cpu_count() * gpu)
    for case in checked:
        if not (check := next(measured)) or not check["agree"]:
            sys.exit(f"The peer is not the same model in {case.name}: {check}")
    for case in work:
        results = {side: next(measured) for side in _step_tasks(case, gpu)}
        ours = results["ours"]
        for side in ("compiled", "eager"):
            if side in results:
                yield make_row(case.name, ours, {"peer": f"PyTorch, {side}"}, results[side])
        if "kernels off" in results:
            plain, compiled = results["kernels off"], results["compiled"]
            yield make_row(case.name, ours, as_peer("our XLA path", plain))
            yield make_row(
                f"{case.name}, kernels off", plain, {"peer": "PyTorch, compiled"}, compiled
            )


def _engine_rows(groups: Sequence[str], gpu: bool) -> Iterator[Row]:
    paper = Case("paper size", "ac-VAE", cases.preset(demo=False), 8)
    if "start" in groups:  # First, so that it fills the compilation cache for the epochs.
        for state in ("cold", "cached"):
            timed = task("ours.start_up", paper, time.time(), gpu=gpu)
            yield make_row(f"start to first step: paper size, {state}", *measure([timed]))
    if "epoch" in groups:
        case = paper if gpu else Case("demo size", "ac-VAE", cases.preset(demo=True), 2)
        name = f"epoch: 12,000 utterances, {case.title}, {case.members} members"
        yield make_row(name, *measure([task("ours.epoch", case, gpu=gpu)]))
    stages = cases.STAGES[::2] * ("memory" in groups)  # The two VAEs need the same.
    path = "ours.on_a_small_gpu" if gpu else "ours.small_gpu_plan"
    tasks = [task(path, dataclasses.replace(paper, stage=stage)) for stage in stages]
    for stage, row in zip(stages, measure(tasks, side_by_side=2), strict=True):
        yield make_row(f"memory: {stage}, 12,000 utterances, 8 members, 24 GB GPU", row)


def _preparing_rows(groups: Sequence[str], corpus: Path, scratch: Path) -> Iterator[Row]:
    call("preparing.write_hprc_sized", corpus)
    ours = task("preparing.ours", corpus, scratch / "cache")
    cold, cached, plain = measure([ours, ours, task("preparing.plain_loop", corpus)])
    yield make_row("prepare: 7.9 h", cold, plain)
    yield make_row("prepare: 7.9 h, cached", cached, plain)
    if "tenfold" in groups:
        call("preparing.link_copies", corpus, scratch / "tenfold", 10)
        [large] = measure([task("preparing.ours", scratch / "tenfold", scratch / "cache")])
        yield make_row("prepare: 79 h", large, as_peer("7.9 h", cold))


def _rows(flags: argparse.Namespace, gpu: bool, scratch: Path) -> Iterator[Row]:
    groups = flags.groups or (GPU_GROUPS if gpu else (*GPU_GROUPS, "prepare"))
    work = cases.tuned_cases(gpu=gpu) * ("steps" in groups)
    work += cases.drawn_cases(flags.seed, gpu=gpu) * ("drawn" in groups)
    os.environ["AAI_JAX_CACHE"] = str(scratch / "steps")
    yield from _step_rows([case for case in work if flags.match in case.name], gpu)
    os.environ["AAI_JAX_CACHE"] = str(scratch / "cache")  # Empty, for the cold start.
    yield from _engine_rows(groups, gpu)
    if {"prepare", "tenfold"} & set(groups):
        yield from _preparing_rows(groups, flags.scratch / "benchmark-corpus", scratch)
    if "precision" in groups:
        kinds = ("float32", "bfloat16")
        tasks = [task("precision.train", kind, gpu=gpu) for kind in kinds]
        for kind, row in zip(kinds, measure(tasks, side_by_side=2 * gpu), strict=True):
            yield make_row(f"precision: DP-VAE on simulated speech, {kind}", row)
    if "rivals" in groups:
        yield from call("rivals.rows", flags.match, gpu=gpu)
    for group in (group for group in FEATURE_GROUPS if group in groups):
        yield from call(f"{group}.rows", scratch, flags.scratch / "benchmark-corpus")


def _cell(column: str, value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value / 1e9:.2f} GB" if column.endswith("bytes") else f"{value:.3g}"
    return value or ""


def _print_table(rows: Sequence[Row]) -> None:
    table = Table("name", *(column.replace("_", " ") for column in COLUMNS), "notes", box=None)
    for row in rows:
        notes = [
            f"{key} {row[key]}" for key in row if key.startswith(("simulated", "failed", "profile"))
        ]
        cells = (_cell(column, row.get(column)) for column in COLUMNS)
        table.add_row(row["name"], *cells, "; ".join([row["hardware"] or "", *notes]))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, help="what to measure")
    parser.add_argument("--match", default="", help="only the steps whose name holds this")
    parser.add_argument("--seed", type=int, default=0, help="draws the untuned cases")
    parser.add_argument("--scratch", type=Path, default=Path("runs"), help="keeps a 4 GB corpus")
    parser.add_argument("--cpu", action="store_true", help="use the CPU even if there is a GPU")
    parser.add_argument("--json", action="store_true")
    flags, rows = parser.parse_args(), []
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    flags.scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=flags.scratch) as scratch:
        for row in _rows(flags, has_nvidia_gpu() and not flags.cpu, Path(scratch).absolute()):
            print(json.dumps(row), file=sys.stderr, flush=True)  # Kept if the run is cut short.
            rows.append(row)
    if flags.json:
        print(json.dumps(rows, indent=1))
    else:
        _print_table(rows)
    return any(row.get("failed", False) for row in rows)


if __name__ == "__main__":
    sys.exit(main())
