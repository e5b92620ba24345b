"""Inverts many files into a folder. One that fails does not stop the others."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from aai_jax import store
from aai_jax.corpus import labels
from aai_jax.errors import InputError
from aai_jax.features.cepstra import SAMPLE_RATE
from aai_jax.inference import audio, intervals, spreadsheets
from aai_jax.inference.formats import FORMATS, Output
from aai_jax.inference.model import NOTHING_VALID, naming, side_by_side
from aai_jax.inference.outputs import Folder, Job, digest, plan_jobs, stamp
from aai_jax.inference.trajectories import Trajectories, check_rate
from aai_jax.protocol.channels import FRAME_RATE

LARGE_BYTES = 2**23  # Such a file keeps every core busy by itself.


@dataclasses.dataclass(frozen=True)
class Options:
    """What decides an output, besides the model and the input files."""

    format: str = "csv"
    rate: float = FRAME_RATE
    channel: int | None = None
    by_intervals: bool = False
    tier: str | None = None
    spread: bool = False
    tract_variables: bool = False
    palate: list[list[float]] | None = None


class Outcome(NamedTuple):
    state: Literal["inverted", "skipped", "failed"]
    message: str = ""


class Batch:
    def __init__(
        self,
        model: Any,
        inputs: Sequence[Path],
        out: Path,
        options: Options,
        *,
        label_place: Path | None = None,
        force: bool = False,
        overwrite: bool = False,
    ) -> None:
        check_rate(options.rate)
        self._model, self._options, self._force, self._overwrite = model, options, force, overwrite
        self._needs_phones = "phones" in model.description.inputs
        if options.spread and not self._needs_phones:
            model.require_folds()
        if "ssl" in model.description.inputs:
            model.speech_model()  # So that a fault is told once, and not for every file.
        self._format, self.folder = FORMATS[options.format], Folder(out)
        self.jobs = plan_jobs(inputs, self._format.suffix)
        if label_place and not label_place.is_dir():
            if not label_place.is_file():
                raise InputError(f"There is no {label_place}. Give a TextGrid or a folder of them.")
            if len(self.jobs) > 1:
                raise InputError(
                    f"{label_place} is one TextGrid for {len(self.jobs)} recordings. "
                    "Give the folder that holds one for each."
                )
        self._labels = intervals.LabelFinder(label_place, (".TextGrid", ".lab"))
        identity = [digest(model.folder / store.DESCRIPTION)]
        identity += [digest(model.folder / model.description.weights)]
        self._recipe = {"model": identity, **dataclasses.asdict(options)}

    def _is_finished(self, job: Job, inputs: Sequence[Path]) -> bool:
        if self._options.by_intervals and str(job.name).casefold() == intervals.TABLE:
            raise InputError(f"its output would be {intervals.TABLE}, the table; rename it")
        if (record := self.folder.record(job.name)) is None:
            return False
        path = self.folder.path / job.name
        if record["source"] != self.folder.source_name(job.source):
            raise InputError(f"{path} is the output of {record['source']}; give another --out")
        changed = [key for key, value in self._recipe.items() if record["recipe"].get(key) != value]
        if changed and not self._overwrite:
            raise InputError(
                f"{path} was made with another {changed[0].replace('_', ' ')} setting; "
                "give another --out, or add --overwrite"
            )
        return not changed and record["stamp"] == stamp(inputs)

    def _output(self, result: Trajectories, sound: audio.Sound, rate: float) -> Output:
        options = self._options
        result = result if rate == FRAME_RATE else result.at_rate(rate)
        tract = result.tract_variables(options.palate) if options.tract_variables else {}
        return Output(result, rate, tract, sound, self._model.description.simulated)

    def _invert(self, job: Job) -> Outcome:
        options, inputs = self._options, [job.source]
        if not job.source.is_file():
            raise InputError("there is no such file or folder")
        if options.by_intervals or self._needs_phones:
            inputs.append(self._labels.find(job.source, job.name.parent))
        if self._is_finished(job, inputs):
            return Outcome("skipped")
        source = self.folder.source_name(job.source)
        record: dict[str, Any] = {"source": source, "stamp": stamp(inputs), "recipe": self._recipe}
        labelled = labels.read_labels(inputs[1], options.tier) if inputs[1:] else None
        with audio.from_file(job.source, options.channel, self._force) as sound:
            if self._needs_phones:
                result = self._model.invert(
                    sound[:], SAMPLE_RATE, labelled, spread=options.spread, force=self._force
                )
            else:
                how = {"intervals": labelled, "spread": options.spread, "force": self._force}
                result = self._model.invert_sound(sound, **how)
            if labelled and options.by_intervals:
                facts = {"file": job.name.with_suffix("").as_posix(), "tier": options.tier}
                rows = intervals.measure(labelled, self._output(result, sound, FRAME_RATE))
                simulated = {"simulated_model": self._model.description.simulated}
                record["rows"] = [facts | row | simulated for row in rows]
            output = self._output(result, sound, options.rate)
            self.folder.write(job.name, lambda path: self._format.write(path, output), record)
        return Outcome("inverted", "" if np.any(result.valid) else f"{job.source}: {NOTHING_VALID}")

    def _attempt(self, job: Job) -> Outcome:
        try:
            with naming(job.source):
                return self._invert(job)
        except InputError as error:
            return Outcome("failed", str(error))
        except OSError as error:
            return Outcome("failed", f"{job.source}: {error}. Check permissions and free space.")

    def run(self) -> Iterator[Outcome]:
        """One for each job."""
        self.folder.path.mkdir(parents=True, exist_ok=True)
        alone = [
            j for j in self.jobs if j.source.is_file() and j.source.stat().st_size > LARGE_BYTES
        ]
        together = sorted(set(self.jobs) - set(alone))
        with side_by_side() as pool:
            yield from pool.map(self._attempt, together)
        yield from map(self._attempt, alone)

    def write_table(self) -> Path | None:
        """Of every output in the folder that has intervals, those of earlier runs too."""
        records = (record for record in self.folder.records() if "rows" in record)
        by_source = {(r["source"], r["recipe"]["tier"]): r["rows"] for r in records}
        if not (rows := [row for own in by_source.values() for row in own]):
            return None
        name = Path(intervals.TABLE)
        if "source" in (self.folder.record(name) or {}):
            raise InputError(f"{self.folder.path / name} is a recording's output. Move it.")
        self.folder.write(name, functools.partial(spreadsheets.write_rows, rows=rows), {})
        return self.folder.path / name
