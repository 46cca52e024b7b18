import gzip
import io

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kferry.model import DataError
from kferry.tables import NO_VECTOR, NOT_A_VECTOR, open_table, typed, vector_matrix

VALUES = np.arange(60.0).reshape(20, 3)
NAN, INF = np.nan, np.inf


def matrix_of(data, length=3):
    return np.concatenate([vector_matrix(each.frame[:, -1], length)[0] for each in open_table(data).batches()])


def npy(array):
    np.save(content := io.BytesIO(), array, allow_pickle=True)
    return content.getvalue()


def sparse(size, indices, values):
    return {"type": 0, "size": size, "indices": indices, "values": values}


@pytest.mark.parametrize("kind", ["<f2", "<f4", ">f4", "<f8", "u1", ">i8"])
@pytest.mark.parametrize("order", "CF")
def test_a_numpy_file_is_one_vector_column(tmp_path, monkeypatch, kind, order):
    monkeypatch.setattr(typed, "_BATCH_CELLS", 28)
    np.save(path := tmp_path / "rows.npy", VALUES.astype(kind, order))
    assert open_table(path).columns == open_table(path).vectors == ["vector"]
    found = matrix_of(path)
    np.testing.assert_array_equal(found, VALUES)
    assert found.dtype == (np.float64 if kind.endswith("8") else np.float32)


def test_numpy_files_may_be_compressed_or_many(tmp_path):
    (tmp_path / "a.npy.gz").write_bytes(gzip.compress(npy(VALUES)))
    np.testing.assert_array_equal(matrix_of(tmp_path / "a.npy.gz"), VALUES)
    np.save(tmp_path / "part2.npy", VALUES[:5])
    np.save(tmp_path / "part10.npy", VALUES[5:].astype(np.float32))
    np.testing.assert_array_equal(matrix_of(tmp_path / "*.npy"), VALUES)


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (npy(np.array([[Trap()]])), "pickled Python objects"),
        (npy(VALUES[0]), r"shape \(3,\).*reshape"),
        (npy(VALUES.reshape(5, 4, 3)), r"shape \(5, 4, 3\)"),
        (npy(VALUES[:, :0]), r"shape \(20, 0\)"),
        (npy(VALUES.astype(complex)), "complex128"),
        (npy(VALUES.astype(str)), "floats or integers"),
        (npy(VALUES)[:-8], "cut off.*480 bytes, not 472"),
        (npy(VALUES) * 2, "one array to a file"),
        (npy(VALUES)[:40], "header is damaged"),
        (npy(VALUES).replace(b"(20, 3)", b"(20, 3 "), "header is damaged"),
        (b"a,b\n1,2\n", "not a NumPy array"),
        (b"", "not a NumPy array"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_other_numpy_files_are_refused(tmp_path, content, message):
    (path := tmp_path / "rows.npy").write_bytes(content)
    with pytest.raises(DataError, match=f"rows.npy.*{message}"):
        open_table(path)


@pytest.mark.parametrize("with_pyarrow", [True, False])
@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_batches_count_a_vectors_length_and_keep_rows_together(tmp_path, monkeypatch, suffix, with_pyarrow):
    monkeypatch.setattr(typed, "_BATCH_CELLS", 35)
    monkeypatch.setattr(typed, "_PROBED_VECTORS", 2)
    if not with_pyarrow:
        monkeypatch.setattr(typed, "find_spec", lambda _: None)
    table, path = pa.table({"id": range(23), "a.b": [None] * 3 + VALUES.tolist()}), tmp_path / f"t.{suffix}"
    pq.write_table(table, path, row_group_size=5) if suffix == "parquet" else pl.DataFrame(table).write_ipc(path)
    opened = open_table(path)
    for spare in (10**6, 0, 0):  # The second pass takes what the first has kept.
        frames = list(opened.map(lambda batch: batch.frame, whole=False, spare_bytes=spare))
        assert [len(each) for each in frames] == [7, 7, 7, 2]
        assert pl.concat(frames).to_dict(as_series=False) == table.to_pydict()


@pytest.mark.parametrize("dtype", [pl.Array(pl.Float32, 3), pl.List(pl.Float32)])
def test_whole_rows_of_floats_are_not_copied(dtype):
    column = pl.Series(VALUES.tolist(), dtype=dtype)
    first, second = (vector_matrix(each, 3)[0] for each in (column, column[2:]))
    np.testing.assert_array_equal(second, VALUES[2:])
    assert np.shares_memory(first, second)


@pytest.mark.parametrize(
    "column",
    [
        pl.Series([[1, 2], None, [None, 4], [5], []]),
        pl.Series([[1.0, 2.0], None, [NAN, 4.0], [5.0], []]),
        pl.Series([["1", "2"], None, ["NA", "4"], ["5"], []]),
        pl.Series(["[1, 2]", "", "[null, 4.0]", "[5]", "[]"]),
    ],
)
def test_gaps_and_other_lengths(column):
    matrix, lengths = vector_matrix(column, 2)
    np.testing.assert_array_equal(matrix, [[1, 2], [NAN, NAN], [NAN, 4], [INF, INF], [INF, INF]])
    assert lengths.tolist() == [2, NO_VECTOR, 2, 1, 0]


def test_spark_vectors_are_dense_or_sparse():
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    good = [sparse(3, [0, 2], [7.0, 8.0]), dense, None, sparse(3, [], []), sparse(3, [1], [9.0])]
    bad = [sparse(4, [0], [1.0]), sparse(3, [3], [1.0]), sparse(3, [1, 1], [1.0, 2.0]), sparse(3, [0], [1.0, 2.0])]
    matrix, lengths = vector_matrix(pl.Series(good + bad), 3)
    np.testing.assert_array_equal(matrix, [[7, 0, 8], [1, 2, 3], [NAN] * 3, [0, 0, 0], [0, 9, 0], *[[INF] * 3] * 4])
    assert lengths.tolist() == [3, 3, NO_VECTOR, 3, 3, 4, *[NOT_A_VECTOR] * 3]


def test_a_sparse_vector_counts_by_its_length_only_where_it_is_made_dense(monkeypatch):
    monkeypatch.setattr(typed, "_BATCH_CELLS", 1000)
    table = open_table(pl.DataFrame({"id": range(8), "words": [sparse(498, [3], [1.0])] * 8}))
    assert [len(batch.frame) for batch in table.batches(["words"])] == [2] * 4
    assert [len(batch.frame) for batch in table.batches(["id"])] == [8]


def test_long_whole_numbers_in_python_lists_are_never_rounded():
    (batch,) = open_table({"a": [[2**60 + 1, None]], "b": [[2**60 + 1, 2]]}).batches()
    assert batch.frame.row(0) == (f"[{2**60 + 1}, None]", [2**60 + 1, 2])
