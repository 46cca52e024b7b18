"""kferry inspect"""

import json
import re
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from typer import Argument, Option

from ...engine import Floats
from ...model import DataError, Input, KferryError, Model, TextInput, TrainingRecord, column_spans, user_path
from ...reporting import (
    SUMMARY_FILE,
    Outline,
    Summary,
    centers_in_units,
    counted,
    feature_notes,
    figures,
    formulas,
    input_kind,
    measure_text,
    number,
    percent,
    rule_texts,
    shortened,
)
from ...scorers import resolve_model
from .summary import definitions, grid, heading, print_rows, print_runs, print_settings, print_summary

_STEP_NAME = re.compile(r"\$[0-9]+")


def inspect(
    model: Annotated[str, Argument(metavar="MODEL", help="A PMML, PFA or ONNX file, or a folder that train wrote.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, with every center in full precision.")] = False,
) -> None:
    """Show what a model file carries, or the whole summary of a training folder.

    \b
    Example:
      kferry inspect penguins/model.pmml
      kferry inspect penguins --json
    """
    path = user_path(model)
    if path.is_dir() or path.name == SUMMARY_FILE:
        summary = _read_summary(path / SUMMARY_FILE if path.is_dir() else path)
        if as_json:
            _print_json(summary.to_dict())
        else:
            print_summary(summary, whole=True)
    elif as_json:
        _print_json(_model_facts(resolve_model(path).model))
    else:
        _print_model(resolve_model(path).model)


def _read_summary(path: Path) -> Summary:
    if not path.is_file():
        raise DataError(f"{path} does not exist. Give a model file, or a folder that `kferry train` wrote")
    try:
        return Summary.from_json(path.read_bytes())
    except KferryError as error:
        raise error.within(path) from None


def _print_json(facts: dict[str, Any]) -> None:
    # ASCII is safe in any terminal and any encoding.
    print(json.dumps(msgspec.json.decode(msgspec.json.encode(facts)), indent=2))


def _model_facts(model: Model) -> dict[str, Any]:
    texts, shared = formulas(model)
    in_units, taken_back = ({name: figures(each) for name, each in part.items()} for part in _centers(model))
    return {
        "producer": model.producer,
        "fingerprint": model.fingerprint,
        "k": model.k,
        "measure": model.measure,
        "power": model.power if model.measure == "minkowski" else None,
        "layout": model.layout,
        "inputs": [
            {"name": name, "type": input_kind(column), "rules": rule_texts(column)}
            | ({"length": length} if length else {})
            | (
                {"categories": column.categories, "aliases": dict(column.aliases)}
                if isinstance(column, TextInput)
                else {}
            )
            for name, column, length in _columns(model)
        ],
        "features": [
            {"name": feature.name, "formula": text, "weight": float(feature.weight), "compare": feature.compare}
            for feature, text in zip(model.features, texts, strict=True)
        ],
        "steps": shared,
        "clusters": [
            {
                "id": model.ids[place],
                "name": model.names[place] if model.names else None,
                "size": model.training.sizes[place] if model.training else None,
                "center": {name: centers[place] for name, centers in in_units.items()},
                "center_taken_back": {name: centers[place] for name, centers in taken_back.items()},
                "scaled_center": model.centers[place].tolist(),
            }
            for place in range(model.k)
        ],
        "training": model.training,
    }


def _columns(model: Model) -> list[tuple[str, Input, int | None]]:
    """Each column's name and input. A vector has its first element, and its length."""
    return [
        (name, model.inputs[span.start], span.stop - span.start if name in model.vectors else None)
        for name, span in column_spans(model.inputs).items()
    ]


def _print_model(model: Model) -> None:
    outline = Outline(model)
    sizes = f"{counted(model.k, 'cluster')}, {counted(len(outline.columns), 'input')}"
    by_position = ", taken by position" if model.layout == "positional" else ""
    definitions(
        [
            ("Model", f"{sizes}{by_position}, {counted(len(model.features), 'feature')}"),
            ("Distance", measure_text(model)),
            ("Producer", model.producer),
            ("Fingerprint", model.fingerprint),
        ]
    )
    heading("Inputs")
    definitions(
        (name, "; ".join([input_kind(column) + (f" of {length:,} numbers" if length else ""), *rule_texts(column)]))
        for name, column, length in _columns(model)
    )

    heading("Preparation")
    texts, shared = formulas(model)
    described = [
        "; ".join([text, *feature_notes(feature)]) for feature, text in zip(model.features, texts, strict=True)
    ]
    singles = outline.single_features
    names = [model.features[place].name for place in singles]
    whole = [
        (name, f"{counted(len(places), 'feature')}, of which the first is {described[places[0]]}")
        for name, places in outline.vector_features.items()
    ]
    definitions([*whole, *zip(names, (described[place] for place in singles), strict=True)])
    if whole:  # A step for each element would be hundreds of lines.
        shown = " ".join([*(text for _, text in whole), *(described[place] for place in singles)])
        shared = _steps_behind(shown, shared)
    definitions(shared.items(), " = ")

    labels = [f"{each} {model.names[place]}" if model.names else str(each) for place, each in enumerate(model.ids)]
    if singles:
        heading("Centers, on the clustering scale")
        _print_centers("feature", labels, names, model.centers.T[singles])
    if model.vectors:
        heading("The centers of a vector are not shown. `kferry inspect --json` has them.")
    titles = "Centers, in original units", "Centers taken back through logarithms or roots, which are not means"
    for title, centers in zip(titles, _centers(model), strict=True):
        centers = {name: each for name, each in centers.items() if name not in model.vectors}
        if not set(map(tuple, model.centers.T[singles])).issuperset(map(tuple, centers.values())):
            heading(title)
            _print_centers("column", labels, list(centers), np.array(list(centers.values())))
    if model.training:
        _print_record(model.training, labels)


def _centers(model: Model) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """In original units, as a summary has them. Then what can only be taken back, in a file that does not say."""
    known = centers_in_units(model, linear=model.measure != "manhattan")
    known |= {
        name: np.array(each, np.float64) for name, each in (model.training.centers if model.training else {}).items()
    }
    taken_back = {name: each for name, each in centers_in_units(model).items() if name not in known}
    return _by_column(model, {name: known[name] for name in model.input_names if name in known}), _by_column(
        model, taken_back
    )


def _by_column(model: Model, centers: dict[str, Floats]) -> dict[str, Floats]:
    """With the elements of each vector as one array, if all are there."""
    for vector, span in model.vectors.items():
        elements = [centers.pop(name) for name in model.input_names[span] if name in centers]
        if len(elements) == span.stop - span.start:
            centers[vector] = np.column_stack(elements)
    return centers


def _steps_behind(text: str, shared: dict[str, str]) -> dict[str, str]:
    """The shared steps that `text` uses. Each uses only earlier ones."""
    used = set(_STEP_NAME.findall(text))
    for name in reversed(shared):
        used.update(_STEP_NAME.findall(shared[name]) if name in used else ())
    return {name: formula for name, formula in shared.items() if name in used}


def _print_centers(corner: str, labels: list[str], names: list[str], rows: Floats) -> None:
    # Enough decimals to tell the clusters apart, also far from zero.
    low, high = np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)
    spreads = np.minimum(np.maximum(-low, high) / 2, 10 * (high - low))
    grid(corner, labels, names, lambda row, place: number(rows[row, place], spreads[row]))


def _print_record(record: TrainingRecord, labels: list[str]) -> None:
    heading(
        f"Trained on {counted(record.rows, 'row')}, {'converged' if record.converged else 'not converged'}: "
        f"WCSS {number(record.wcss)}, average distance {number(record.average_distance)}"
    )
    print_rows(
        ["cluster", "rows", "share", "flagged beyond"],
        [
            (shortened(label, 40), f"{size:,}", percent(size / max(record.rows, 1)), number(reach))
            for label, size, reach in zip(labels, record.sizes, record.reach, strict=True)
        ],
    )
    print_settings(record.settings, record.notes)
    print_runs(record.runs)
