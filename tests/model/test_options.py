"""An option is declared once, and every interface shows and checks it in its own words."""

import inspect
import pickle
import pydoc
import re

import pytest
from sklearn.datasets import load_iris

import kferry
from kferry.model import DataError, KferryWarning, UsageError, for_python, for_shell, option
from kferry.model.options import declarations, parse_list
from kferry.pipeline.cli import main
from tests.conftest import PENGUINS
from tests.test_architecture import FILES

JOBS = ["train", "score", "verify", "convert", "report", "rename", "compare"]


def declared(job):
    (parameter,) = inspect.signature(getattr(kferry, job).__wrapped__).parameters.values()
    return declarations(parameter.annotation)


@pytest.mark.parametrize("job", JOBS)
def test_both_kinds_of_help_show_every_option_with_its_meaning(job, capsys):
    def words(text):
        return re.findall("[a-z0-9]+", text.lower())

    assert main([job, "--help"]) == 0
    function = getattr(kferry, job)
    shell, python = (" ".join(words(text)) for text in (capsys.readouterr().out, pydoc.plaintext.document(function)))
    assert set(inspect.signature(function).parameters) == {each.name for each in declared(job)}
    for each in declared(job):
        assert " ".join(words(each.meaning)) in python
        assert (" ".join(words(each.meaning.split("\n\n")[0])) in shell) == (each.form.placeholder is not None)


def test_messages_mention_only_options_that_exist():
    mentioned = {
        name for path in FILES.values() for name in re.findall(r"\boption\(.(\w+)['\"]", path.read_text("utf-8"))
    }
    assert {"threads", "decimal"} <= mentioned <= {each.name for job in JOBS for each in declared(job)}


@pytest.mark.parametrize(
    ("message", "python", "shell"),
    [
        (f"{option('max_iter')} is wrong", "max_iter is wrong", "--max-iter is wrong"),
        (f"Use {option('k', 2)} or {option('columns')}", "Use k=2 or columns=", "Use -k 2 or --columns"),
        (f"Pass {option('overwrite', True)}", "Pass overwrite=True", "Pass --overwrite"),
        (f"Pass {option('decimal', ',')}", 'Pass decimal=","', "Pass --decimal ,"),
        (f"column {'--log'!r}, {option('log')!r}", *["column '--log', '\\ufdd0log\\ufdd1'"] * 2),
    ],
)
def test_each_caller_gets_its_own_spelling(message, python, shell):
    assert (for_python(message), for_shell(message)) == (python, shell)
    error = pickle.loads(pickle.dumps(DataError(message)))
    assert (str(error), for_shell(error.within("a.csv").message)) == (python, f"a.csv: {shell}")


def test_one_mistake_in_each_interface(tmp_path, capsys):
    with pytest.raises(UsageError, match=r"^n_jobs must be a whole number, 1 or more, not -2$"):
        kferry.KMeans(n_jobs=-2).fit(load_iris().data)
    with pytest.raises(UsageError, match=r"^threads must be a whole number, 1 or more, not -2$"):
        kferry.train(PENGUINS, threads=-2)
    assert main(["train", str(PENGUINS), "--out", str(tmp_path), "--threads", "-2"]) == 2
    assert capsys.readouterr().err == "error: --threads must be a whole number, 1 or more, not -2\n"
    with pytest.raises(TypeError, match=r"^train\(\) got an unexpected keyword argument 'thread'"):
        kferry.train(PENGUINS, thread=2)


def test_a_warning_points_at_the_callers_line_and_is_saved_one_way():
    with pytest.warns(KferryWarning, match="max_iter=1 was reached") as caught:
        run = kferry.train(PENGUINS, 8, max_iter=1, search="none", init="random")
    assert caught[0].filename == __file__
    assert "--max-iter 1 was reached" in run.summary.warnings[0]


@pytest.mark.parametrize(
    ("given", "items"), [('a, "b,c"', ("a", "b,c")), (["a,b", 3], ("a,b", "3")), ("", ()), ("a\nb", ("a", "b"))]
)
def test_lists(given, items):
    assert parse_list("", given) == items
