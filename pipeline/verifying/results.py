"""What a verification found, and the words for it."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...model import Model, for_python, option
from .judging import EXACT, Precision, Verdict

SHOWN_DIFFERENCES = 5
_SHOWN_VALUES = 12
_LONGEST_VALUE = 60


class Answer(NamedTuple):
    cluster: str | None
    distance: float

    def __str__(self) -> str:
        return f"cluster {self.cluster}" + ("" if math.isnan(self.distance) else f", distance {self.distance!r}")


@dataclass(frozen=True)
class Difference:
    """One row on which kferry and the runtime differ."""

    place: str
    values: dict[str, Any]
    verdict: Verdict
    ours: Answer
    theirs: Answer
    true_distance: float
    """kferry's distance to the center that the runtime chose."""
    error: str | None

    def lines(self, runtime: str) -> Iterator[str]:
        values = [f"{name}={repr(value)[:_LONGEST_VALUE]}" for name, value in self.values.items()]
        yield f"{self.place}: {', '.join(values[:_SHOWN_VALUES])}" + (", ..." if values[_SHOWN_VALUES:] else "")
        theirs = str(self.theirs)
        if self.verdict is Verdict.NO_ANSWER:
            theirs = "no cluster" + (f" ({self.error})" if self.error else "")
        elif self.theirs.cluster != self.ours.cluster and not math.isnan(self.true_distance):
            theirs += f" (that center is really at {self.true_distance!r})"
        yield f"  {'kferry':{len(runtime)}}  {self.ours}"
        yield f"  {runtime:6}  {theirs}"


@dataclass
class FileCheck:
    """One model file against its runtime."""

    file: str
    model: Model
    runtime: str
    version: str
    precision: Precision
    has_distances: bool
    tallies: dict[str, Counter[Verdict]] = field(default_factory=dict)
    """For the user's rows ("data") and each kind of generated row, how many got each verdict."""
    differences: list[Difference] = field(default_factory=list)
    """The first few."""
    scored_bad_rows: int = 0
    """Rows that kferry refuses and the runtime scores."""

    @property
    def total(self) -> Counter[Verdict]:
        return sum(self.tallies.values(), Counter())

    @property
    def compared(self) -> int:
        return self.total.total() - self.total[Verdict.BAD_ROW]

    @property
    def differing(self) -> int:
        return _count_differing(self.total)

    def headline(self) -> str:
        if self.differing:
            outcome = f"{self.differing:,} of {self.compared:,} rows differ"
        elif ties := self.total[Verdict.TIE]:
            outcome = f"{self.compared - ties:,} of {self.compared:,} rows agree, and the rest are ties"
        else:
            outcome = f"all {self.compared:,} rows agree"
        return f"{self.file} in {self.runtime} {self.version}: {outcome}"

    def table(self) -> list[list[str]]:
        """A header, then the counts for each kind of row. Ties and bad rows get a column if there are any."""
        rare = {"ties": Verdict.TIE, "bad rows": Verdict.BAD_ROW}
        shown = {"agree": Verdict.AGREES} | {title: each for title, each in rare.items() if self.total[each]}
        lines = [["rows", "tried", *shown, "differ"]]
        for kind, tally in self.tallies.items():
            counts = [tally.total(), *(tally[verdict] for verdict in shown.values()), _count_differing(tally)]
            lines.append([kind, *(f"{count:,}" for count in counts)])
        return lines

    def notes(self) -> Iterator[str]:
        total, precision = self.total, self.precision
        if not self.has_distances:
            yield "Only clusters were compared: the file has no output for the distance."
        elif precision is EXACT:
            yield "Clusters were compared, and distances to the last bit."
        else:
            yield f"Clusters were compared, and distances to {precision.digits} digits or {precision.name}'s rounding."
        if total[Verdict.TIE]:
            yield (
                f"In a tie, two centers are equally near within the rounding of {precision.name}, "
                "and the runtime took the other."
            )
        if self.scored_bad_rows:
            yield (
                f"{self.runtime} gave a cluster to {self.scored_bad_rows:,} of the bad rows. "
                "kferry refuses them, as they hold a value that the model has no rule for or calls invalid."
            )
        if cancelled := total[Verdict.CANCELLATION]:
            yield (
                f"On {cancelled:,} rows the file's own {precision.name} arithmetic picks a center that is not the "
                "nearest: the values are so large beside the distances that rounding swamps them."
            )
            yield "kferry gives the truly nearest center. `kferry convert` writes a file that does so in every runtime."


@dataclass(frozen=True)
class Verification:
    """True if nothing differs."""

    checks: tuple[FileCheck, ...]
    mixed_folders: tuple[str, ...] = ()
    """Training folders whose files do not all hold the same model."""
    capped_at: int | None = None
    """How many rows of the data were used, if it has more."""

    @property
    def ok(self) -> bool:
        return not self.mixed_folders and not any(check.differing for check in self.checks)

    def __bool__(self) -> bool:
        return self.ok

    def notes(self) -> Iterator[str]:
        if self.capped_at is not None:
            yield f"Only the first {self.capped_at:,} rows of the data were used. {option('max_rows', 0)} uses all."
        for folder in self.mixed_folders:
            yield f"The files in {folder} do not hold the same model: one was edited or replaced."
        if len(self.checks) > 1 and not self.mixed_folders:
            models = len({check.model for check in self.checks})
            yield f"The {len(self.checks)} files hold " + (
                f"{models} different models." if models > 1 else "the same model."
            )

    def __repr__(self) -> str:
        return "\n".join([*(check.headline() for check in self.checks), *map(for_python, self.notes())])


def _count_differing(tally: Counter[Verdict]) -> int:
    return sum(count for verdict, count in tally.items() if verdict.differs)
