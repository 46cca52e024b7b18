"""Files that earlier releases wrote must open whole, and score as they did.

Each folder holds one model in the three formats. Its scores.csv has rows with the answers that pypmml,
JPMML-Evaluator, Titus and onnxruntime all gave. Never write these files again: add a folder for a new version.
"""

import json
from pathlib import Path

import msgspec
import polars as pl
import pytest

from kferry.model.formats import READ_FORMATS
from kferry.model.metadata import FORMAT_VERSION
from kferry.scorers import load

HERE = Path(__file__).parent
FILES = [folder / f"model.{format}" for folder in sorted(HERE.glob("v*/*/")) for format in READ_FORMATS]
every_file = pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(HERE)))


def test_every_version_has_files():
    assert {path.parts[-3] for path in FILES} == {f"v{version}" for version in range(1, FORMAT_VERSION + 1)}


@every_file
@pytest.mark.filterwarnings("ignore::kferry.model.KferryWarning")
def test_scores_are_unchanged(path):
    scorer, expected = load(path), pl.read_csv(path.with_name("scores.csv"), infer_schema=False)
    found = scorer.score(expected.select(scorer.model.input_names))
    assert found["cluster"].cast(str).to_list() == expected["cluster"].to_list()
    assert found["distance"].to_list() == [float(text) for text in expected["distance"]]


@every_file
def test_the_metadata_and_training_summary_are_kept(path):
    """note.json is the note inside the PFA file. It is dropped whole if the fingerprint is computed in another way."""
    model, note = load(path).model, json.loads(path.with_name("note.json").read_text(encoding="utf-8"))
    assert model == load(path.with_suffix(".pfa")).model
    assert (model.fingerprint, model.layout) == (note["fingerprint"], note["layout"])
    assert [feature.name for feature in model.features] == note["features"]
    record = json.loads(msgspec.json.encode(model.training))
    assert {name: record[name] for name in note["training"]} == note["training"]
