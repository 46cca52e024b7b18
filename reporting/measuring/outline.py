"""A model's columns and features as a summary lists them, where a vector is one column and one feature."""

from functools import cached_property

from ...model import Model, NumberInput, column_of, output_name
from ...model.graph import columns_by_step, fed_by


class Outline:
    def __init__(self, model: Model) -> None:
        self.model = model
        self._column_of = {each.name: column_of(each) for each in model.inputs}
        self.columns = list(model.column_names)
        self.singles = [place for place, name in enumerate(model.input_names) if self._column_of[name] == name]
        """The places of the inputs that are part of no vector."""
        self.numbers = [place for place in self.singles if isinstance(model.inputs[place], NumberInput)]

    @cached_property
    def own_features(self) -> dict[str, list[int]]:
        """By column, the places of the features that come from it alone."""
        model, found = self.model, dict[str, list[int]]()
        if len(self.columns) == 1 and model.vectors:
            return {self.columns[0]: list(range(len(model.features)))}
        behind = columns_by_step(model.steps, past_lengths=True)
        for place, feature in enumerate(model.features):
            if len(inputs := behind[feature.expression]) == 1:
                found.setdefault(self._column_of[min(inputs)], []).append(place)
        for vector in model.vectors.keys() - found.keys():
            by_others = fed_by(model.steps, {name for name, column in self._column_of.items() if column != vector})
            if places := [place for place, each in enumerate(model.features) if each.expression not in by_others]:
                found[vector] = places
        return found

    @cached_property
    def vector_features(self) -> dict[str, list[int]]:
        return {name: self.own_features[name] for name in self.model.vectors if name in self.own_features}

    @cached_property
    def single_features(self) -> list[int]:
        taken = {place for places in self.vector_features.values() for place in places}
        return [place for place in range(len(self.model.features)) if place not in taken]

    @cached_property
    def feature_names(self) -> list[str]:
        """Of the single features, and then of the vectors. Distinct, which another tool's labels need not be."""
        names = dict.fromkeys(self.vector_features)
        for place in self.single_features:
            name = self.model.features[place].name
            names[output_name(f"{name} #{place + 1}" if name in names else name, names)] = None
        return [*list(names)[len(self.vector_features) :], *self.vector_features]

    @cached_property
    def sources(self) -> dict[str, list[str]]:
        """Each column with the names of its features. A feature that mixes columns stands for itself."""
        owners = {place: column for column, places in self.own_features.items() for place in places}
        found: dict[str, list[str]] = {}
        for place, name in zip(self.single_features, self.feature_names, strict=False):
            found.setdefault(owners.get(place, name), []).append(name)
        return found | {name: [name] for name in self.vector_features}
