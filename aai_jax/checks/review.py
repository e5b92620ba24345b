"""Runs every check on a prepared corpus. What is left out depends on its own speaker alone."""

import collections
import dataclasses
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from aai_jax.checks import layout, steadiness, sweeps
from aai_jax.checks.findings import Check, Fault, Finding, Sitting
from aai_jax.checks.timing import Timing
from aai_jax.corpus.description import FILE_NAME
from aai_jax.corpus.utterance import Corpus
from aai_jax.errors import InputError
from aai_jax.features.prepared import Prepared
from aai_jax.protocol.splits import UNKNOWN_SENTENCE

TILT_DEGREES, TILT_FROM_OTHERS_DEGREES = (13, 22), 10  # To warn, and to stop.
MOST_ASTRAY_SHARE = 0.25  # With more, the rest may be the ones that are wrong.
NAMES_SHOWN = 3
CURES = {
    "units": "Correct units",
    "mirrored": "Correct forward and up",
    "swapped": "Correct sensors",
    "layout": "Check sensors, forward and up",
}


class Review(NamedTuple):
    prepared: Prepared  # Without the utterances that the checks leave out.
    findings: list[Finding]  # The grave ones first.
    sittings: list[Sitting]  # With every utterance, to be drawn.

    @property
    def grave(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.fault.grave]


def some(names: Sequence[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" * (len(names) > NAMES_SHOWN)
    return ", ".join(names[:NAMES_SHOWN]) + more


def _points(sitting: Sitting) -> layout.Points:
    return layout.points_of(sitting.sensors, np.median(sitting.means, axis=0))


def _tilt(sitting: Sitting) -> float | None:
    points, movement = _points(sitting), np.median(sitting.movement, axis=0).max()
    sound = not (layout.is_centred(points, movement) or layout.layout_fault(points))
    return layout.tilt_degrees(points) if sound else None


def _setup_faults(sitting: Sitting, usual_tilt: float) -> Iterator[Fault]:
    points, movement = _points(sitting), np.median(sitting.movement, axis=0)
    centred, deviations = layout.is_centred(points, movement.max()), sitting.cloud.std(axis=0)
    fault = layout.units_fault(points, movement.max())
    if fault := fault or (None if centred else layout.layout_fault(points)):
        yield fault._replace(text=f"{fault.text}. {CURES[fault.check]} in the description")
    elif centred and np.abs(deviations - 1).max() < 0.25:
        yield Fault("units", "every channel is z-scored. Give positions in millimetres")
    elif centred:
        text = "the sensors' means were removed, so their names and axes cannot be checked"
        yield Fault("layout", text, grave=False)
    elif (tilt := _tilt(sitting)) is not None and (
        abs(tilt) > TILT_DEGREES[0] or abs(tilt - usual_tilt) > TILT_FROM_OTHERS_DEGREES
    ):
        turn = tilt - usual_tilt if abs(usual_tilt) < TILT_DEGREES[0] else tilt
        text = (
            f"the occlusal plane seems tilted by about {abs(turn):.0f} degrees, with the lips too "
            f"{'high' if turn > 0 else 'low'}. Rotate the data to a bite plane, or add "
            f"{-turn:.0f} to rotate_degrees"
        )
        yield Fault("tilt", text, abs(tilt) > TILT_DEGREES[1])
    if not (fault and fault.check == "units"):
        for at in np.flatnonzero(movement < sweeps.still_limits(sitting)):
            text = (
                f"sensor {sitting.sensors[at]} is flat, moving {movement[at]:.2f} mm. It may be "
                "detached, or a reference sensor: correct it in sensors, or remove it"
            )
            yield Fault("flat", text)


class _Reviewer:
    """Gathers one sitting's faults, and the reasons to leave utterances out."""

    def __init__(self, sitting: Sitting, accepted: frozenset[tuple[str, str]]) -> None:
        self.sitting, self.faults, self.reasons = sitting, list[Fault](), dict[int, str]()
        self._accepted = {check for check, speaker in accepted if speaker == sitting.speaker}

    def _note(self, faults: Iterable[Fault | None]) -> bool:
        """Says whether the sitting is sound enough to look further."""
        for fault in filter(None, faults):
            lenient = fault.grave and fault.check in self._accepted
            self.faults.append(
                Fault(fault.check, f"{fault.text} (accepted)", False) if lenient else fault
            )
        return not any(fault.grave for fault in self.faults)

    def _sift(self, faults: sweeps.Faults) -> bool:
        """Says whether any utterance is left."""
        sitting, slight, names = self.sitting, collections.defaultdict(list), self.sitting.names
        for at, fault in faults:
            if fault.grave and fault.check not in self._accepted:
                self.reasons.setdefault(int(sitting.utterances[at]), fault.text)
            elif not fault.grave:
                slight[fault].append(names[at])
        self._note(f._replace(text=f"{f.text} in {some(own)}") for f, own in slight.items())
        kept = sitting.utterances[~np.isin(sitting.utterances, list(self.reasons))]
        self.sitting = dataclasses.replace(sitting, utterances=kept)
        return bool(len(kept))

    def _divided(self) -> Fault | None:
        strays, names = list(sweeps.astray(self.sitting)), self.sitting.names
        if len(strays) <= max(NAMES_SHOWN, MOST_ASTRAY_SHARE * len(names)):
            return None
        text = (
            f"in {some([names[at] for at, _ in strays])}, {strays[0][1].text}. Leave those out, or "
            "describe them as a session of their own"
        )
        return strays[0][1]._replace(text=text)

    def review(self, usual_tilt: float) -> None:
        sound = self._note([*_setup_faults(self.sitting, usual_tilt), self._divided()])
        if any(f.grave and f.check == "units" for f in self.faults):
            return  # Every other limit is in millimetres.
        if self._sift(sweeps.faults(self.sitting)):
            head, timing = steadiness.head_fault(self.sitting), Timing(self.sitting)
            self._note([head] if head else steadiness.drift_faults(self.sitting))
            if self._note([timing.sitting_fault()]) and sound:
                self._note(timing.loose_sensors())
                self._sift(timing.utterance_faults())


def _losses(corpus: Corpus, kept: Prepared) -> Iterator[Finding]:
    owners = {recording.name: recording.speaker for recording in corpus.recordings}
    lost = collections.defaultdict(list)
    for name, reason in kept.left_out[len(corpus.left_out) :]:
        lost[owners.get(name) or owners[name.rpartition("@")[0]]].append(reason)
    for speaker, reasons in lost.items():
        if len(reasons) > (left := np.count_nonzero(kept.speakers == speaker)):
            text = (
                f"{len(reasons)} of {len(reasons) + left} utterances are left out, as when "
                f"{collections.Counter(reasons).most_common(1)[0][0]}"
            )
            yield Finding(speaker, Fault("losses", text, grave=False))


def _prompts(kept: Prepared) -> Iterator[Finding]:
    unknown = np.strings.startswith(kept.sentences, UNKNOWN_SENTENCE)
    for speaker in np.unique(kept.speakers[unknown]).tolist():
        names = kept.names[unknown & (kept.speakers == speaker)].tolist()
        text = f"there is no prompt for {some(names)}, and so no score on unseen sentences"
        yield Finding(speaker, Fault("prompts", text, grave=False))


def review(corpus: Corpus, prepared: Prepared) -> Review:
    if unknown := {check for check, _ in corpus.accepted} - {*typing.get_args(Check)}:
        raise InputError(
            f"accept in {FILE_NAME} names no check '{min(unknown)}'. "
            f"Choose from {', '.join(typing.get_args(Check))}."
        )
    found = (Sitting(prepared, *key, utterances) for key, utterances in prepared.sittings.items())
    sittings = [sitting for sitting in found if sitting.sensors]
    tilts = [tilt for tilt in map(_tilt, sittings) if tilt is not None]
    findings, reasons = list[Finding](), dict[int, str]()
    for sitting in sittings:
        reviewer = _Reviewer(sitting, corpus.accepted)
        reviewer.review(float(np.median(tilts)) if len(tilts) > 2 else _tilt(sitting) or 0)
        findings += [Finding(sitting.title, fault) for fault in reviewer.faults]
        reasons |= reviewer.reasons
    kept = prepared.without(reasons) if reasons else prepared
    if not len(kept.names):
        text = f"no utterance is left: in {kept.left_out[-1].name}, {kept.left_out[-1].reason}"
        findings.append(Finding("all speakers", Fault("losses", text)))
    findings += [*_losses(corpus, kept), *_prompts(kept)]
    return Review(kept, sorted(findings, key=lambda finding: not finding.fault.grave), sittings)


def sentence(finding: Finding) -> str:
    return f"{finding.who}: {finding.fault.text} [{finding.fault.check}]."


def fit_to_train(corpus: Corpus, prepared: Prepared, warn: Callable[[str], None]) -> Prepared:
    """Without its faulty utterances. Raises `InputError` for what would make a model wrong."""
    result = review(corpus, prepared)
    if grave := result.grave:
        more = f" It is one of {len(grave)} such faults." * (len(grave) > 1)
        raise InputError(
            f"{sentence(grave[0])}{more} Run aai check on the data for pictures; if it is right as "
            f'it is, put accept = ["{grave[0].fault.check}"] in its {FILE_NAME}.'
        )
    for finding in result.findings:
        warn(f"Warning for {sentence(finding)}")
    return result.prepared
