"""Fricative inversion: from a labelled corpus to the paper's rows and figures, and a model."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import threadpoolctl

from aai_jax import files, store
from aai_jax.checks.review import fit_to_train
from aai_jax.config import Data, FrontEnd
from aai_jax.config.fricatives import FricativeConfig
from aai_jax.corpus.utterance import Corpus, LeftOut
from aai_jax.errors import InputError
from aai_jax.evaluation.results import FORMAT_VERSION, RESULTS, versions
from aai_jax.experiments.hardware import describe_devices
from aai_jax.experiments.workdir import Workdir
from aai_jax.features.preparation import prepare
from aai_jax.features.prepared import Prepared
from aai_jax.fricatives import study
from aai_jax.fricatives.atoms import ANALYSIS, BANDS, CONTEXT
from aai_jax.fricatives.phones import CRITICAL, FRICATIVES
from aai_jax.fricatives.speaker import Speaker, read_speaker
from aai_jax.fricatives.systems import Systems
from aai_jax.inference.fricatives import write_model
from aai_jax.report import fricative_figures, fricative_page, fricative_table
from aai_jax.report.display import Display
from aai_jax.report.table import say_left_out

FEWEST_FRAMES, FEWEST_SENTENCES = 100, 5  # For a sensor, in each speaker.
MOST_FITS_AT_ONCE = 6  # Each holds 11 kB a frame.
RELEVANCE = "relevance.npz"


def choose_speakers(config: FricativeConfig, corpus: Corpus) -> list[str]:
    """Those that the config names, or two with stated slopes, or else the first and the last."""
    present = sorted({recording.speaker for recording in corpus.recordings})
    known = {name.casefold(): name for name in present} | {name: name for name in present}
    own_slopes = [name for name in config.slopes if name not in FricativeConfig().slopes]
    for name in (*config.speakers, *own_slopes):
        if name not in known and name.casefold() not in known:
            raise InputError(
                f"{corpus.folder} has no speaker {name}. Choose from {', '.join(present)}."
            )
    named = [known.get(name) or known[name.casefold()] for name in config.speakers]
    stated = [name for name in present if study.stated_slope(config, name)]
    candidates = stated if len(stated) > 1 else present
    return list(dict.fromkeys(named or (candidates[0], candidates[-1])))


def _checked(config: FricativeConfig, corpus: Corpus, display: Display) -> tuple[Corpus, Prepared]:
    """The chosen speakers' part of the corpus, sifted as for every other kind of training."""
    names = choose_speakers(config, corpus)
    own = [r for name in names for r in corpus.recordings if r.speaker == name]
    corpus = dataclasses.replace(corpus, recordings=own)
    wideband = FrontEnd(f_max=ANALYSIS.f_max)
    prepared = prepare(corpus, wideband, Data(), functools.partial(display.status, "Checking"))

    def warn(
        text: str,
    ) -> None:  # That flag is another config's, and its mean is always taken here.
        display.say(text.replace("by --config.data.origin=running", "in this run"))

    return corpus, fit_to_train(corpus, prepared, warn) if config.checks else prepared


def _read(
    config: FricativeConfig, corpus: Corpus, prepared: Prepared, display: Display
) -> tuple[list[Speaker], list[LeftOut]]:
    speakers, left_out = [], list(prepared.left_out)
    for name, own in itertools.groupby(corpus.recordings, lambda recording: recording.speaker):
        recordings, progress = list(own), functools.partial(display.status, f"Reading {name}")
        skipped = {entry.name for entry in prepared.left_out}
        speaker, unusable = read_speaker(recordings, config.running_recordings, skipped, progress)
        left_out += unusable
        if speaker is None:
            first = recordings[0].name
            reason = next(why for what, why in left_out if first in (what, what.rpartition("@")[0]))
            raise InputError(
                f"No utterance of {name} in {corpus.folder} is usable. For {first}, {reason}. "
                "Each needs audio, EMA and a .lab or TextGrid of its phones."
            )
        speakers.append(speaker)
        counts = ", ".join(f"{len(speaker.frames_of(sensor))} for {sensor}" for sensor in CRITICAL)
        display.say(
            f"{name}: {speaker.utterances} {'simulated ' * corpus.simulated}utterances. "
            f"Fricative frames: {counts}."
        )
    say_left_out(left_out, display)
    return speakers, left_out


def _usable_sensors(speakers: Sequence[Speaker], display: Display) -> list[str]:
    lacking = {}
    for sensor, speaker in itertools.product(CRITICAL, speakers):
        sentences = speaker.sentences[speaker.frames_of(sensor)]
        if len(sentences) < FEWEST_FRAMES or len(set(sentences)) < FEWEST_SENTENCES:
            phones = " ".join(FRICATIVES[number] for number in CRITICAL[sensor])
            lacking[sensor] = (
                f"{speaker.name} has {len(sentences)} frames of /{phones}/ with sensor {sensor}, "
                f"in {len(set(sentences))} sentences"
            )
    need = f"A sensor needs {FEWEST_FRAMES} frames in {FEWEST_SENTENCES} sentences."
    if len(lacking) == len(CRITICAL):
        raise InputError(
            f"There is too little to train on: {'; '.join(lacking.values())}. {need} Give more "
            "recordings, with phone labels in ARPAbet, SAMPA, IPA or MOCHA-TIMIT's symbols."
        )
    for sensor, reason in lacking.items():
        display.say(f"{sensor} is left out: {reason}. {need}")
    return [sensor for sensor in CRITICAL if sensor not in lacking]


def _compare(
    systems: Systems, speakers: Sequence[Speaker], display: Display
) -> tuple[list[study.Proposed], dict[str, Any]]:
    """Each speaker's IA-1, and the results' rows, slopes and sweep, by tested speaker."""
    steps, total = (
        itertools.count(1),
        2 * systems.config.sentence_folds + 1 + 7 * (len(speakers) - 1),
    )

    def tick() -> None:
        display.status("Training and scoring", next(steps) / total)

    proposed, by_speaker, slopes, sweeps = [], {}, {}, {}
    for training, tested in zip(speakers, speakers[::-1], strict=True):
        proposed.append(own := study.train_proposed(systems, training))
        tick()
        rows = {"IA-2": study.within_speaker(systems, tested, "adjacent", study.UNWARPED, tick)}
        if tested is training:
            same = study.within_speaker(systems, tested, "relevant", own.slope, tick)
            rows = {"IA-1, same speaker": same} | rows
        else:
            slopes[tested.name] = study.slopes_of(systems.config, own, tested)
            across = study.across_speakers(systems, own, tested, slopes[tested.name]["used"], tick)
            rows = {"IA-1": across["IA-1"]} | rows | across
            sweeps[tested.name] = study.sweep(systems, own, tested)
            tick()
        by_speaker[tested.name] = rows
    summaries = {
        row: study.averaged({s.name: by_speaker[s.name][row] for s in speakers}, "folds")
        for row in rows
    }
    return proposed, {
        "systems": summaries,
        "training_slopes": {own.speaker.name: own.slope for own in proposed},
        "slopes": slopes,
        "sweep": sweeps,
    }


def _store_relevance(path: Path, proposed: Sequence[study.Proposed], simulated: bool) -> np.ndarray:
    maps = np.array([list(one.trained.relevance.values()) for one in proposed])
    maps = maps.reshape(len(proposed), -1, CONTEXT, BANDS)
    labels = {
        "format_version": FORMAT_VERSION,
        "simulated": simulated,
        "speakers": [one.speaker.name for one in proposed],
        "channels": list(proposed[0].trained.relevance),
    }
    store.write_arrays(path, labels | {"information": maps})
    return maps


def run(
    config: FricativeConfig, corpus: Corpus, folder: Path, display: Display, notice: str = ""
) -> dict[str, Any]:
    """Gives the results. `notice` goes above the table."""
    workdir = Workdir(folder)
    workdir.check(config)  # Before the slow work; the data is compared after it.
    # NumPy's products are small here, and its idle threads would spin on the cores that EM needs.
    with threadpoolctl.threadpool_limits(1, "blas"), contextlib.ExitStack() as stack:
        corpus, prepared = _checked(config, corpus, display)
        speakers, left_out = _read(config, corpus, prepared, display)
        sensors = _usable_sensors(speakers, display)
        stack.enter_context(workdir.claim(config, prepared.fingerprint))
        stack.enter_context(display.logging_to(folder / "train.log"))
        pool = ThreadPoolExecutor(min(joblib.cpu_count(), MOST_FITS_AT_ONCE))
        stack.callback(pool.shutdown, cancel_futures=True)
        proposed, compared = _compare(Systems(config, sensors, pool), speakers, display)
        results = {
            "simulated": corpus.simulated,
            "origin": "running",
            "channels": list(proposed[0].trained.mappings),
            "speakers": [speaker.name for speaker in speakers],
            **compared,
            "utterances": sum(speaker.utterances for speaker in speakers),
            "frames": {s.name: {own: len(s.frames_of(own)) for own in sensors} for s in speakers},
            "left_out": [entry._asdict() for entry in left_out],
            "config": config.model_dump(mode="json"),
            "versions": versions(),
            "hardware": {"devices": describe_devices()},
        }
        if not (folder / "model").exists():
            write_model(folder / "model", proposed[0], config, simulated=corpus.simulated)
        files.write_json(folder / RESULTS, FORMAT_VERSION, results)
        maps = _store_relevance(folder / RELEVANCE, proposed, corpus.simulated)
        figures = fricative_figures.draw(folder / "figures", results, speakers, maps)
        fricative_page.write_page(folder, results, figures)
        fricative_page.write_card(folder / "model", results, corpus.folder.name)
        display.clear_status()
        for part in ("", *filter(None, [notice]), *fricative_table.summary(results)):
            display.say(part)
        display.say(
            f"Results: {folder / RESULTS}. Report: {folder / fricative_page.PAGE}. "
            f"Model (IA-1, trained on {speakers[0].name}): {folder / 'model'}."
        )
    return results
