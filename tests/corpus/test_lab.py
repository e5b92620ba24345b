"""A lab's own recordings and their description."""

import shutil
import unicodedata

import numpy as np
import pytest
import soundfile

from aai_jax import CHANNELS, InputError, read_corpus
from aai_jax.config import Data, FrontEnd
from aai_jax.corpus.description import FILE_NAME
from aai_jax.corpus.utterance import Phone
from aai_jax.features.preparation import prepare
from aai_jax.features.targets import find_origins
from tests.support.corpora import make_utterances
from tests.support.labels import textgrid
from tests.support.labs import AG501_DESCRIPTION, describe, described_copy
from tools.lab_files import AXES, SIX, positions_at, write_pos, write_sound, write_sweeps

MADE = make_utterances(["anna"], 3)
PLAIN = f'files = "pos/*.pos"\nspeaker = "anna"\n{AXES}{SIX}'
PROMPTS = '0001,One\n0002,"Two, too"\n0003,Three\n'


@pytest.fixture
def lab(tmp_path):
    write_sweeps(folder := tmp_path / "my lab é", MADE)
    for name in ("pos/._0001.pos", "wav/._0009.wav", ".DS_Store", f"._{FILE_NAME}"):
        (folder / name).write_bytes(b"\0\5\x16\7")
    return folder


def assert_tracks(read, made, columns=slice(None)):
    frames = min(len(read.ema), len(made.ema))
    assert read.ema[:frames] == pytest.approx(made.ema[:frames, columns], abs=0.05)


def test_the_real_sweep_with_a_description(samples, tmp_path):
    [read] = read_corpus(described_copy(samples / "ag501", tmp_path, AG501_DESCRIPTION))
    means = [-38.59, 10.02, -24.35, 10.18, -13.43, 5.92, 8.6, 16.52, 13.11, -3.67, 8.68, -25.92]
    assert read.ema.mean(0) == pytest.approx(means, abs=0.02)
    assert (read.channels, len(read.ema), read.sentence) == (CHANNELS, 359, "Hello")


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", "\r\n\r\n"),
        PLAIN.upper().replace("ANNA", "anna"),
        PLAIN.lower().replace('"pos/', "'pos\\").replace('.pos"', ".pos'"),
    ],
)
def test_a_description_reads_the_same_however_it_was_saved(lab, text):
    (lab / FILE_NAME).write_bytes(text.encode())
    corpus = read_corpus(lab)
    assert [u.name for u in corpus] == ["anna/0001", "anna/0002", "anna/0003"]
    assert (corpus.channels, corpus.left_out) == (CHANNELS, [])
    assert_tracks(corpus[1], MADE[1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Anna's corpus\n" + PLAIN, "at 'Anna's corpus'.* # before a title"),
        ("audio_delay = 0,5\n" + PLAIN, "decimal point"),
        ('leave_out = ["1"; "2"]\n' + PLAIN, "with commas"),
        ('leave_out = ["0007"]\n' + PLAIN, '"0007" in leave_out matches no recording'),
        (PLAIN + "leave_out = [1]", "leave_out belongs above"),
        (PLAIN + "[sessions.day9]\nrate = 250", "day9.* matches no recording"),
        (PLAIN.replace("forward", "forwards"), "no setting forwards; write forward"),
        (PLAIN.replace('"z"', '"-x"'), "the same axis"),
        (PLAIN.replace('"z"', '""'), "does not give up"),
        (PLAIN.replace('"anna"', '""'), "does not say who speaks"),
        (PLAIN.replace("TT = 7", "TT = 6"), "TB and TT are both 6"),
        (PLAIN.replace("TT = 7", "TT = 12"), "12 is unused"),
        (PLAIN.replace("TT = 7", "TT = 0"), "no sensor 0 .*Choose from 1, 2"),
        (PLAIN.replace("pos/*", "*"), "matches no file"),
        ("rate = 200\n" + PLAIN, "states 250.0 Hz"),
        ("audio_channel = 2\n" + PLAIN, "no audio channel 2"),
        ("format_version = 2\n" + PLAIN, "newer aai-jax"),
    ],
)
def test_a_wrong_description_names_the_cause(lab, text, cause):
    with pytest.raises(InputError, match=cause):
        read_corpus(describe(lab, text))[0]


@pytest.mark.parametrize(
    "text",
    [
        PROMPTS,
        "\ufeffList A;\r\n;\r\n1;One\r\n\r\n2;Two, too\r\n3;Three\r\n",
        "List A\nRep\tPROMPT\tSweep\n1\tOne\t0001.wav\n1\tTwo, too\t0002.wav\n2\tThree\t3\n",
        "0001 One\n0002 Two, too\n0003 Three\n",
        "speaker,sweep,prompt\nbob,1,No\nAnna,1,One\nAnna,2,Two, too\nAnna,3,Three\n",
    ],
)
def test_prompts_read_the_same_however_they_were_saved(lab, text):
    (lab / "Prompts.csv").write_bytes(text.encode())
    corpus = read_corpus(describe(lab, f'prompts = "prompts.csv"\n{PLAIN}'))
    assert [u.sentence.replace(",", "") for u in corpus] == ["One", "Two too", "Three"]


def test_what_is_left_out_is_listed(lab):
    shutil.copytree(lab / "pos", lab / "rawpos")
    for name in ("0004", "0005", "Palate_1"):
        write_pos(lab / "pos" / f"{name}.pos", MADE[0])
    write_sound(lab / "other" / "wav" / "0005.wav", MADE[0])
    corpus = read_corpus(describe(lab, 'leave_out = ["1-2"]\n' + PLAIN.replace("pos/*", "**/*")))
    assert [u.name for u in corpus] == ["anna/0003", "anna/0005"]
    reasons = dict(corpus.left_out)
    assert len(reasons) == 7
    assert "the same stem is in pos/" in reasons["rawpos/0002.pos"]
    assert "palate" in reasons["Palate_1"]
    assert "no audio" in reasons["anna/0004"]
    assert "leaves it out" in reasons["anna/0002"]


def test_each_day_has_its_own_map_and_origin(tmp_path):
    zoe = tmp_path / unicodedata.normalize("NFD", "Zoë")
    write_sweeps(zoe / "day1", MADE)
    later = make_utterances(["later"], 2)
    for utterance in later:
        utterance.ema[:] += 30
    write_sweeps(zoe / "day2", later, channels=(1, 2, 3, 10, 11, 12))
    (zoe / "day2" / "wav" / "0001.wav").unlink()
    day2 = '[sessions."zoë/day2"]\nsensors = { TT = 3, LL = 11, V = 1 }\n'
    corpus = read_corpus(
        describe(tmp_path, f'files = "{{speaker}}/{{session}}/pos/*.pos"\n{AXES}{SIX}{day2}')
    )
    assert [(r.speaker, r.session) for r in corpus.recordings[2:]] == [
        ("Zoë", "day1"),
        ("Zoë", "day2"),
    ]
    assert corpus.channels == (*CHANNELS, "V_x", "V_z")
    assert_tracks(corpus[3].with_channels(("V_x", "TT_z", "LL_x")), later[1], [0, 5, 8])
    prepared = prepare(corpus, FrontEnd(), Data())
    assert prepared.present.sum(axis=1).tolist() == [12, 12, 12, 6]
    origins = find_origins(prepared, Data()).target[:, 4]
    assert origins[[0, 3]] == pytest.approx(
        [u.ema[25:-25, 4].mean() for u in (MADE[0], later[1])], abs=0.5
    )


def test_arrays_and_tables_in_other_axes_units_and_rates(tmp_path):
    made = MADE[0]
    times, positions = positions_at(made, 400)
    cos, sin = np.cos(np.radians(20)), np.sin(np.radians(20))
    x, z = positions[:, 2, 0], positions[:, 2, 2]
    back, up = -(x * cos + z * sin) / 10, (z * cos - x * sin) / 10
    np.save(tmp_path / "a_1.npy", np.c_[up, 0 * up, back][40:])
    np.savetxt(tmp_path / "a_1.csv", np.c_[times, back, up][40:], header="n tipX tipY", comments="")
    soundfile.write(tmp_path / "a_1.flac", np.c_[0 * made.audio, made.audio], 16000)
    (tmp_path / "a_1.lab").write_text("Some words\n")
    (tmp_path / "a_1.TextGrid").write_text(textgrid({"Lautung": [Phone("ʃ", 0, 1)]}), "utf-16")
    shared = (
        'forward = "-x"\nup = "y"\nunits = "cm"\nrate = 400\nrotate_degrees = 20\n'
        'audio_delay = 0.1\nprompts = "*.lab"\nphone_tier = "lautung"\n'
    )
    for kind, source in (("npy", "[3, 1]"), ("csv", '"tip"'), ("csv", '["tipx", "tipy"]')):
        text = f'files = "{{speaker}}_*.{kind}"\n{shared}sensors = {{ TT = {source} }}\n'
        [read] = read_corpus(describe(tmp_path, text + "audio_channel = 2"))
        assert (read.speaker, read.sentence, read.phones) == ("a", "Some words", (("ʃ", 0, 1),))
        assert np.isnan(read.ema[:10]).all()
        assert read.ema[20:80] == pytest.approx(made.ema[20:80, 4:6], abs=0.05)
        assert read.audio == pytest.approx(made.audio, abs=1e-4)
    with pytest.raises(InputError, match="2 audio channels that differ"):
        read_corpus(describe(tmp_path, text))[0]
    with pytest.raises(InputError, match="the rate is wrong"):
        read_corpus(describe(tmp_path, text.replace("400", "200") + "audio_channel = 2"))[0]


def test_a_comment_keeps_a_runs_data_the_same_and_a_new_map_does_not(lab):
    texts = PLAIN, f"# Checked.\n{PLAIN}", PLAIN.replace('"x"', '"-x"')
    first, second, third = (
        prepare(read_corpus(describe(lab, text)), FrontEnd(), Data()).fingerprint for text in texts
    )
    assert first == second != third
