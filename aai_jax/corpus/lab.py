"""A lab's own corpus: finds each sweep's files, speaker and setup from the description."""

import collections
import functools
import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from aai_jax.corpus import labels, prompts, sound
from aai_jax.corpus.description import FILE_NAME, Description, Setup
from aai_jax.corpus.joining import in_usual_order
from aai_jax.corpus.naming import composed, file_pattern, parts_of, points_at
from aai_jax.corpus.pairing import in_two_places
from aai_jax.corpus.sweep import Sweep
from aai_jax.corpus.utterance import Corpus, LeftOut, Recording, read_with
from aai_jax.errors import InputError
from aai_jax.protocol.channels import channels_of

# Folders that sort files by kind, and say nothing about which recording they belong to.
KIND_FOLDER = re.compile(
    r"(raw)?pos|wavs?|audios?|sounds?|flac|ema|tsv|csv|npy|tracks|lab|labels?|textgrids?|txt",
    re.IGNORECASE,
)
NOT_SPEECH = re.compile(r"palate|bite[ _-]?(plane|plate)|occlus", re.IGNORECASE)
STATED_IN_MM = (".pos", ".tsv")


def _name(path: Path, folder: Path) -> str:
    """The same for a sweep's tracks, audio and labels."""
    homes = path.parts[len(folder.parts) : -1]
    kept = (home for home in homes if not KIND_FOLDER.fullmatch(home))
    return composed("/".join([*kept, path.stem.removesuffix("_sync")]))


def is_uncorrected(path: Path) -> bool:
    return path.parent.name.lower() == "rawpos"


class _Partners:
    """Files of one kind, found by a sweep's name, or else by a stem that no other sweep has."""

    def __init__(
        self, folder: Path, files: Sequence[Path], suffixes: Sequence[str], names: Sequence[str]
    ) -> None:
        self._found: dict[str, list[Path]] = collections.defaultdict(list)
        stems = collections.Counter(name.casefold().rpartition("/")[2] for name in names)
        homes = {name.casefold().rpartition("/")[0] for name in names}
        for path in files:
            if path.suffix.lower() in suffixes:
                home, _, stem = (name := _name(path, folder).casefold()).rpartition("/")
                self._found[name].append(path)
                if stems[stem] == 1 and home not in homes:
                    self._found[f"/{stem}"].append(path)

    def of(self, name: str) -> Path | None:
        name = name.casefold()
        paths = self._found.get(name) or self._found.get(f"/{name.rpartition('/')[2]}", [])
        if len(paths) > 1:
            raise in_two_places(*paths[:2])
        return next(iter(paths), None)


def _tracks(
    folder: Path, files: Sequence[Path], description: Description
) -> tuple[dict[str, tuple[Path, re.Match[str]]], list[LeftOut]]:
    pattern, listing = file_pattern(description.files), str(description.prompts).casefold()
    paths = {composed("/".join(path.parts[len(folder.parts) :])): path for path in files}
    matches = {path: pattern.fullmatch(text) for text, path in paths.items()}
    suffixes = {path.suffix.lower() for path, match in matches.items() if match}
    if len(suffixes) != 1:
        raise InputError(
            f'In {folder / FILE_NAME}, files = "{description.files}" matches '
            f"{'several kinds of' if suffixes else 'no'} file. Give the tracks' path, such as "
            '"{speaker}/pos/*.pos".'
        )
    tracks = {
        text: path
        for text, path in paths.items()
        if path.suffix.lower() in suffixes and text.casefold() != listing
    }
    corrected = {_name(p, folder).casefold() for p in tracks.values() if not is_uncorrected(p)}
    found: dict[str, tuple[Path, re.Match[str]]] = {}
    left_out = []
    for text, path in tracks.items():
        name, match = _name(path, folder), matches[path]
        if is_uncorrected(path) and corrected:
            twin = "the same stem is in pos/" if name.casefold() in corrected else "not in pos/"
            left_out.append(LeftOut(text, f"it is in rawpos/, without head correction, and {twin}"))
        elif not match:
            left_out.append(LeftOut(text, f"its path is not like {description.files}"))
        elif NOT_SPEECH.search(path.stem):
            left_out.append(LeftOut(name, "its name marks it as a palate or bite-plane sweep"))
        elif found.setdefault(name, (path, match))[0] != path:
            raise in_two_places(found[name][0], path)
    return found, left_out


def _setup(description: Description, sections: list[str], path: Path, home: Path) -> Setup:
    """The description's own, changed by each section that points at the sweep, in their order."""
    values = {name: getattr(description, name) for name in Setup.model_fields}
    for section in sections:
        values |= description.sessions[section].model_dump(exclude_unset=True)
    setup = Setup.model_construct(**values)
    needed = ["sensors", "forward", "up", *["units"] * (path.suffix.lower() not in STATED_IN_MM)]
    if lacking := [name for name in needed if not values[name]]:
        raise InputError(
            f"{home} does not give {', '.join(lacking)} for {path.name}. Fill them in; "
            "the files do not state them."
        )
    if setup.forward[-1] == setup.up[-1]:
        raise InputError(f"In {home}, forward and up are the same axis. Correct one.")
    return setup


def _prompts(folder: Path, files: Sequence[Path], given: str | dict[str, str]) -> prompts.Prompts:
    if isinstance(given, dict):
        return prompts.keyed(given.items(), folder / FILE_NAME)
    if not given or given.startswith("*"):
        return {}
    wanted = composed(str(folder / given)).casefold()
    path = next((p for p in files if composed(str(p)).casefold() == wanted), folder / given)
    if not path.is_file():
        raise InputError(f"There is no {path}. Correct prompts in {FILE_NAME}.")
    return prompts.read_prompts(path)


def known_channels(description: Description) -> tuple[str, ...]:
    setups = description, *description.sessions.values()
    return in_usual_order(channels_of(sensor for setup in setups for sensor in setup.sensors))


def _reading(sweep: Sweep) -> str:
    """Comments, and changes that concern other sweeps, leave it as it is."""
    content = [sweep.setup.model_dump(exclude_defaults=True), sweep.phone_tier, sweep.sentence_tier]
    text = json.dumps([*content, isinstance(sweep.prompt, str) and sweep.prompt], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def open_corpus(
    folder: Path, files: Sequence[Path], channels: tuple[str, ...], description: Description
) -> Corpus:
    home, (found, left_out) = folder / FILE_NAME, _tracks(folder, files, description)
    listed = _prompts(folder, files, description.prompts)
    given = description.prompts if isinstance(description.prompts, str) else ""
    beside = given[1:].lower() if given.startswith("*") else None  # A suffix.
    sounds, grids, labs, texts = (
        _Partners(folder, files, suffixes, list(found))
        for suffixes in (
            sound.SUFFIXES,
            *([suffix] * (suffix != beside) for suffix in labels.SUFFIXES),
            [beside] if beside else [],
        )
    )
    patterns = {section: parts_of(section) for section in description.sessions}
    unused, spellings, recordings = set(patterns), dict[str, str](), []
    for name, (path, match) in found.items():
        spoken_by = match.groupdict().get("speaker", "")
        places = parts_of(name), parts_of(match.string), parts_of(spoken_by)
        sections = [s for s, p in patterns.items() if any(points_at(p, place) for place in places)]
        unused -= set(sections)
        setup = _setup(description, sections, path, home)
        if not (speaker := setup.speaker or spoken_by):
            raise InputError(
                f"{home} does not say who speaks in {match.string}. Give one speaker, or put "
                "{speaker} in files."
            )
        speaker = spellings.setdefault(speaker.casefold(), speaker)
        full_name = name if speaker.casefold() in name.casefold() else f"{speaker}/{name}"
        if (audio := sounds.of(name)) is None:
            left_out.append(LeftOut(full_name, "it has no audio file of the same name"))
            continue
        prompt = texts.of(name) or prompts.prompt_for(listed, speaker, name)
        tiers = description.phone_tier, description.sentence_tier
        marks = grids.of(name) or labs.of(name)
        sweep = Sweep(speaker, full_name, setup, path, audio, marks, prompt, *tiers)
        own = tuple(p for p in (path, audio, marks, prompt) if isinstance(p, Path))
        session = match.groupdict().get("session") or " ".join(sections)
        read = functools.partial(read_with, sweep.read, channels)
        recordings.append(Recording(speaker, full_name, own, read, session, _reading(sweep)))
    if unused:
        raise InputError(f'In {home}, sessions."{min(unused)}" matches no recording. Correct it.')
    recordings.sort(key=lambda r: (r.speaker, re.sub(r"\d+", lambda n: n[0].zfill(9), r.name)))
    return Corpus(folder, channels, recordings, left_out)
