import numpy as np
import polars as pl

from kferry.tables import TableOptions, open_table, open_writer, parse_numbers


def read(data, expected=(), **options):
    table = open_table(data, TableOptions(**options), expected)
    return pl.concat(batch.whole() for batch in table.batches())


def numbers(data, column, **options):
    """A column as a scorer gets it."""
    batches = open_table(data, TableOptions(**options), [column]).batches([column], [column])
    return np.concatenate([parse_numbers(batch.frame[column], batch.notation) for batch in batches]).tolist()


def places(table):
    return [batch.locate(row).rpartition(", ")[2] for batch in table.batches() for row in range(batch.frame.height)]


def copy(data, out, note="ok", numbers=(), **options):
    """Writes the table with a `note` column added."""
    table = open_table(data)
    with open_writer(out, table, **options) as writer:
        for batch in table.batches(numbers or table.columns[:1], numbers, threads=2):
            writer.prepare(batch, pl.DataFrame([pl.Series("note", [note]).new_from_index(0, batch.frame.height)]))()
    return out
