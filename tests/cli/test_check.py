import json
import re

from aai_jax.cli.main import main
from aai_jax.corpus.description import FILE_NAME
from tests.support.corpora import make_utterances
from tools.lab_files import write_sweeps

SPEAKER = "<b>=1+1 $\\\\oops$"


def test_a_labs_path_from_its_folder_to_a_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    made = make_utterances(["anna"], 10)
    made[4].audio[:] = 0
    write_sweeps(tmp_path / "my lab", made)
    train = [
        "train",
        "--data=my lab",
        "--workdir=run",
        "--config.systems=ridge",
        "--config.system=ridge",
    ]

    def edit(**values):
        text = (path := tmp_path / "my lab" / FILE_NAME).read_text("utf-8")
        for name, value in values.items():
            text = re.sub(rf"(?m)^{name} = .*", f"{name} = {value}".replace("\\", "\\\\"), text)
        path.write_text(text, "utf-8")

    def said(command, status):
        assert main(command) == status
        return "".join(capsys.readouterr())

    assert "Run aai check" in said(train, 2)
    assert "Fill in the draft" in said(["check", "my lab"], 1)
    assert "does not give sensors, forward, up" in said(["check", "my lab"], 2)
    edit(speaker=f'"{SPEAKER}"', forward='"x"', up='"z"', TR=5, TB=7, TT=6, UL=8, LL=9)
    assert "TB and TT are swapped" in said(["check", "my lab"], 1)
    page = (tmp_path / "check-my lab.html").read_text("utf-8")
    assert "TB and TT are swapped" in page
    assert "&lt;b&gt;=1+1" in page
    assert "<b>=1+1" not in page
    assert "TB and TT are swapped" in said(train, 2)
    assert not (tmp_path / "run").exists()
    edit(TB=6, TT=7)
    report = said(["check", "my lab"], 0)
    assert "1 speaker, 9 utterances" in report
    assert "0005: the audio is silent" in report
    assert "speaker-dependent" in said(train, 0)
    results = json.loads((tmp_path / "run" / "results.json").read_text())
    assert (len(results["channels"]), results["anchor"]) == (10, "LL")
    assert results["systems"]["ridge"]["pcc"] > 0.8
    assert results["systems"]["ridge"]["unseen_sentences"]["pcc"] is None
