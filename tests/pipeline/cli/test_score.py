import signal
import subprocess
import sys
import time

import polars as pl
import pytest

from kferry.exporters import export
from kferry.pipeline.cli import console, main
from tests.scorers.birds import ROWS, bird_model, population

KFERRY = [sys.executable, "-m", "kferry.pipeline"]
SCORE = ["score", "model.pfa", "in.csv", "--out"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    export(bird_model(), "model.pfa")
    pl.DataFrame(ROWS).write_csv("in.csv")


def test_the_summary_ends_with_each_cluster(capsys):
    assert main([*SCORE, "out.csv"]) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith("Scored 4 rows into out.csv\n")
    assert printed.out.splitlines()[-2].split() == ["1", "2", "50.0%", "50.0%"]
    assert printed.err == ""


def test_a_table_on_standard_output_stands_alone(capfd):
    pl.DataFrame({"mass": [3000], "wing": [4], "island": ["Biscoe"], "flags": ["x"]}).write_csv("in.csv")
    assert main([*SCORE, "-"]) == 0
    printed = capfd.readouterr()
    assert printed.out == "mass,wing,island,flags,cluster,distance,kferry_flags\n3000,4,Biscoe,x,0,4.0,\n"
    assert printed.err.startswith("warning: ")
    assert "Scored 1 row\n" in printed.err


@pytest.mark.parametrize(
    "arguments",
    [["scor"], SCORE, [*SCORE, "in.csv"], [*SCORE, "o.csv", "--bad-rows", "x"], [*SCORE, "o.csv", "--threads", "0"]],
)
def test_bad_usage_is_told_in_a_line_or_two(arguments, capsys):
    assert main(arguments) == 2
    printed = capsys.readouterr()
    assert printed.err.startswith("error: ")
    assert len(printed.err.splitlines()) <= 2


def test_too_much_drift_exits_with_1(tmp_path, capsys):
    population(50).with_columns(pl.col("mass") / 1000).write_csv("in.csv")
    assert main([*SCORE, "out.csv", "--max-drift", "0.5"]) == 1
    assert "out.csv was not written" in capsys.readouterr().err
    assert not (tmp_path / "out.csv").exists()


def test_help_and_version(capsys):
    assert main(["--help"]) == main(["--version"]) == 0
    assert "Example:" in capsys.readouterr().out


def test_text_is_never_obeyed(capsys):
    console.table(["name", "n"], [["[red]\x1b[2J\n", 1], ["東京", 22]])
    assert capsys.readouterr().out.splitlines()[2:] == ["[red]\\x1b[2J\\n   1", "東京            22"]


def test_a_small_job_imports_nothing_heavy():
    heavy = {"numba", "sklearn", "pandas", "pyarrow", "plotly", "jinja2", "onnx", "lxml", "rich"}
    population(1000).write_csv("in.csv")
    script = f"import sys, kferry.pipeline.cli as cli; sys.exit(cli.main() or {heavy} & set(sys.modules) or 0)"
    done = subprocess.run([sys.executable, "-c", script, *SCORE, "out.csv"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_closed_pipe_is_quiet():
    population(20_000).write_csv("in.csv")
    with subprocess.Popen([*KFERRY, *SCORE, "-"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_job_leaves_the_earlier_output(tmp_path, sent):
    (tmp_path / "out.csv").write_text("earlier")
    population(100_000).write_csv("in.csv")
    command = [*KFERRY, *SCORE, "out.csv", "--overwrite", "--runtime", "titus"]  # Slow enough to catch midway.
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(sent, signal.SIG_DFL)
    ) as process:
        while process.poll() is None and not any(tmp_path.glob(".kferry-partial-*/*.partial")):
            time.sleep(0.01)
        process.send_signal(sent)
        assert b"Traceback" not in process.stderr.read()
        assert process.wait() == 128 + sent
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "model.pfa", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_ctrl_c_in_a_callback_of_the_compiler_is_not_lost(monkeypatch, capsys):
    from llvmlite import binding as llvm

    def compile_and_wait(*_, **__):
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.set_object_cache(lambda *_: signal.raise_signal(signal.SIGINT))
        engine.finalize_object()
        for _ in range(500):
            time.sleep(0.01)

    monkeypatch.setattr("kferry.pipeline.scoring.score", compile_and_wait)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert main([*SCORE, "out.csv"]) == 130
    finally:
        signal.signal(signal.SIGINT, inherited)
    assert capsys.readouterr().err == "error: interrupted\n"


def test_a_header_alone_does_not_pass_the_gate(tmp_path):
    population(0).write_csv("in.csv")
    assert main([*SCORE, "out.csv", "--max-drift", "0.5"]) == 1
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("kind", [KeyError, pl.exceptions.PanicException])
def test_an_unexpected_error_has_a_status_of_its_own(monkeypatch, capsys, kind):
    def fail(*_, **__):
        raise kind("a fault")

    monkeypatch.setattr("kferry.pipeline.scoring.score", fail)
    assert main([*SCORE, "out.csv"]) == 70
    assert "a fault" in capsys.readouterr().err


@pytest.mark.parametrize(
    "command",
    [
        "score model.pfa in.csv --out URL/x.csv",
        "score model.pfa in.csv --out URL/x.csv --summary s.json",
        "score model.pfa in.csv --out o.csv --summary URL/x.json",
        "score model.pfa URL/x.csv --out o.csv",
        "score URL/m.pfa in.csv --out o.csv",
        "train in.csv -k 2 --out URL",
        "convert model.pfa --out URL/x.pmml",
        "report model.pfa in.csv --out URL/x.html",
        "inspect URL/x.pmml",
        "verify URL/x.pmml",
    ],
)
def test_a_url_is_never_a_local_path(tmp_path, capsys, command):
    assert main(command.replace("URL", "ftp://ann:secret@/db").split()) == 2
    printed = "".join(capsys.readouterr())
    assert "ftp://... is a URL" in printed
    assert "secret" not in printed
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "model.pfa"]
