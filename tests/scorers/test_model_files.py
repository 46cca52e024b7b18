import codecs
import pickle
import subprocess
import sys

import pytest

from kferry.exporters import export, serialize
from kferry.model import InvalidModelError, OutputError, UsageError
from kferry.model.formats import READ_FORMATS
from kferry.model.limits import MAX_FILE_BYTES
from tests.conftest import read_model
from tests.zoo import ZOO

MODEL = ZOO["names"].model


@pytest.mark.parametrize("format", READ_FORMATS)
def test_the_format_is_told_from_the_content(format, tmp_path):
    export(MODEL, tmp_path / f"model.{format.upper()}")
    assert read_model((tmp_path / f"model.{format.upper()}").rename(tmp_path / "model.txt")) == MODEL


@pytest.mark.parametrize(
    ("mark", "codec"),
    [(codecs.BOM_UTF8, "utf-8"), (codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be")],
)
def test_xml_may_have_a_byte_order_mark(mark, codec):
    text = serialize(MODEL, "pmml").decode().partition("?>")[2]
    assert read_model(mark + f'<?xml version="1.0" encoding="{codec[:6]}"?>{text}'.encode(codec)) == MODEL


def test_json_may_have_a_byte_order_mark():
    assert read_model(codecs.BOM_UTF8 + b"\r\n " + serialize(MODEL, "pfa")) == MODEL


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"a,b\n1,2\n", "not a model file"),
        (pickle.dumps([1]), "pickle"),
        (b"PK\x03\x04", "ZIP"),
        (b"<PMML", ""),
        (b'{"input":', ""),
        (b"\x08", ""),
    ],
)
def test_an_error_names_the_file(content, words, tmp_path):
    (tmp_path / "odd.pmml").write_bytes(content)
    with pytest.raises(InvalidModelError, match=rf"odd\.pmml: .*{words}"):
        read_model(tmp_path / "odd.pmml")


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "big.pmml").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InvalidModelError, match="larger than 256 MB"):
        read_model(tmp_path / "big.pmml")


def test_an_absent_file_and_a_folder_are_told_plainly(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.pfa: No such file"):
        read_model(tmp_path / "absent.pfa")
    with pytest.raises(UsageError, match=r"is a folder with no.*model\.pfa"):
        read_model(tmp_path)


def test_export_guards_its_output(tmp_path):
    with pytest.raises(UsageError, match="extension"):
        export(MODEL, tmp_path / "model.json")
    (tmp_path / "model.pfa").write_text("mine")
    with pytest.raises(OutputError, match="already exists"):
        export(MODEL, tmp_path / "model.pfa")
    assert (tmp_path / "model.pfa").read_text() == "mine"


def test_only_the_format_in_use_is_imported(tmp_path):
    export(MODEL, tmp_path / "model.pfa")
    script = "import sys; from kferry.scorers.readers import read_file; read_file('model.pfa'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert not {"onnx", "lxml"} & set(modules)
