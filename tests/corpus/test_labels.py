import pytest

from aai_jax import InputError
from aai_jax.corpus.labels import read_labels, read_tiers
from aai_jax.corpus.utterance import Phone
from tests.support.labels import textgrid

PHONES = Phone("sil", 0, 0.25), Phone("ʃ", 0.25, 0.4), Phone("a", 0.4, 1.5)
ROWS = "0 0.25 sil\n0.25 0.4 ʃ\n0.4 1.5 a\n"
LABS = {
    "plain": ROWS,
    "crlf and bom": "\ufeff" + ROWS.replace("\n", "\r\n"),
    "tabs": ROWS.replace(" ", "\t"),
    "commas": ROWS.replace(" ", ","),
    "decimal commas": ROWS.replace(" ", ";").replace(".", ",") + ";;\n",
    "title and blank rows": "Take 2\n\nstart end phone\n" + ROWS.replace("\n", "\n\n"),
    "htk": "0 2500000 sil -3.5\n2500000 4000000 ʃ -1\n4000000 15000000 a -2\n",
    "xlabel": "separator ;\nnfields 1\n#\n\t0.25 26 sil\n\t0.4 26 ʃ\n\t1.5 26 a\n",
}


@pytest.mark.parametrize("form", LABS)
def test_every_form_of_lab_file(tmp_path, form):
    (path := tmp_path / "a.LAB").write_bytes(LABS[form].encode())
    assert read_labels(path) == PHONES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"0 250 sil\n250 1500 a\n", "milliseconds or samples"),
        (b"0 0.2 sil\n0.2 O.4 a\n", "Line 2"),
        (b"The birch canoe.\n", "no timed labels"),
        (b"0 0.2 \xe9\n", "Save it as UTF-8"),
    ],
)
def test_unclear_lab_files_name_the_cause(tmp_path, content, cause):
    (path := tmp_path / "a.lab").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_labels(path)


@pytest.mark.parametrize("short", [False, True])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_textgrids_as_praat_writes_them(tmp_path, short, encoding):
    words = Phone("", 0, 5e-05), Phone('"sha"', 5e-05, 1.5)
    text = "\ufeff" * (encoding == "utf-16-be") + textgrid({"word": words, "Phones": PHONES}, short)
    (path := tmp_path / "a.TextGrid").write_text(text, encoding, newline="\r\n")
    assert read_tiers(path) == {"word": words, "Phones": PHONES}
    assert (read_labels(path), read_labels(path, "WORD")) == (PHONES, words)
    with pytest.raises(InputError, match="Name one of its tiers: word, Phones"):
        read_labels(path, "syllable")


@pytest.mark.parametrize("short", [False, True])
def test_a_textgrid_that_is_cut_short_is_refused(tmp_path, short):
    lines = textgrid({"phones": PHONES}, short).splitlines(keepends=True)
    for lost in range(1, 12):
        (path := tmp_path / "a.TextGrid").write_text("".join(lines[:-lost]), "utf-8")
        with pytest.raises(InputError, match="Praat"):
            read_labels(path)
