"""Embeddings, pixels and large k, beside FAISS, SuperKMeans and scikit-learn: time, WCSS, memory and scaling."""

import sys

import faiss
import numpy as np
import polars as pl
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from sklearn import cluster
from sklearn.datasets import load_sample_image
from superkmeans import SuperKMeans

from kferry import KMeans, train

from .measure import KFERRY, megabytes, row, shape

EMBEDDINGS = {
    "BERT": "google-bert/bert-base-multilingual-cased",
    "MiniLM": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
}
FIT_SCRIPT = "import sys, numpy, kferry; kferry.KMeans(int(sys.argv[2])).fit(numpy.load(sys.argv[1]))"


def run(bench):
    pixels = load_sample_image("china.jpg").astype(np.float32) / 255
    patches = np.lib.stride_tricks.sliding_window_view(pixels, (8, 8), (0, 1))[:: bench.pick(2, 8)].reshape(-1, 192)
    tables = {name: _token_vectors(model) for name, model in bench.pick(EMBEDDINGS, {}).items()}
    tables |= {"8 × 8 patches": patches, "RGB pixels": pixels.reshape(-1, 3)}
    for rows in (patches, tables["RGB pixels"]):  # Loads the kernels.
        KMeans(600).fit(rows[:20_000])

    for name, rows in tables.items():
        for k, peer in ((1000, _faiss), (50, _scikit_learn)):
            _compare(bench, name, rows, k, "swap", peer)
            _compare(bench, name, rows, k, "quick", _superkmeans)
    noise = np.random.default_rng(0).standard_normal((500_000, 10), np.float32)
    _compare(bench, "noise", noise[:50_000], 10_000, "swap", _faiss)

    name, rows = next(iter(tables.items()))
    for k in (1000, 50):
        _from_parquet(bench, name, rows, k)
    for label, whole, k in ((name, rows, 1000), ("noise", noise, 10_000)):
        ours = bench.time(lambda: KMeans(k).fit(whole))  # noqa: B023
        fewer_rows, fewer_clusters = (
            bench.time(lambda: KMeans(count).fit(part))  # noqa: B023
            for part, count in ((np.ascontiguousarray(whole[::10]), k), (whole, k // 10))
        )
        note = (
            f"{ours / fewer_rows:.1f}× the time for a tenth of the rows, {ours / fewer_clusters:.1f}× for a tenth of k"
        )
        row("scaling", "estimator", f"{label}: {shape(whole, k)}", ours, notes=note)


def _token_vectors(model):
    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as file:
        return file.get_tensor(next(name for name in file.offset_keys() if "word_embeddings" in name))


def _faiss(rows, k):
    fitted = faiss.Kmeans(rows.shape[1], k, min_points_per_centroid=1)
    fitted.train(rows)
    return "FAISS", fitted.centroids, fitted.index.search(rows, 1)[1][:, 0]


def _superkmeans(rows, k):
    fitted = SuperKMeans(k, rows.shape[1])
    centers = fitted.train(rows)
    return "SuperKMeans", centers, fitted.assign(rows, centers)


def _scikit_learn(rows, k):
    fitted = cluster.KMeans(k, random_state=0).fit(rows)
    return "scikit-learn", fitted.cluster_centers_, fitted.labels_


def _compare(bench, label, rows, k, search, peer):
    """Each with its defaults, and with every row labelled. Both WCSS come from the same sum."""
    ours, theirs = [], []
    our_time = bench.time(lambda: ours.append(KMeans(k, search=search).fit(rows)))
    their_time = bench.time(lambda: theirs.append(peer(rows, k)))
    name, *found = theirs[0]
    excess = _wcss(rows, ours[0].cluster_centers_, ours[0].labels_) / _wcss(rows, *found) - 1
    job = "quick fit" if search == "quick" else "default fit"
    row(job, "estimator", f"{label}: {shape(rows, k)}", our_time, {name: their_time}, notes=f"WCSS {excess:+.2%}")


def _wcss(rows, centers, labels):
    cuts = (slice(start, start + 4096) for start in range(0, len(rows), 4096))
    return sum(np.square(rows[cut] - centers[labels[cut]], dtype=np.float64).sum() for cut in cuts)


def _from_parquet(bench, label, rows, k):
    """Warm in this process, and then as whole processes, whose peaks are also given beside those of a tiny table."""
    path, size = bench.folder / "vectors.parquet", f"{label}: {shape(rows, k)}"
    for name, part in {"vectors": rows, "tiny": rows[:: len(rows) // 100]}.items():
        pl.DataFrame({"vector": part}).write_parquet(bench.folder / f"{name}.parquet")
        np.save(bench.folder / f"{name}.npy", part)
    floor = {"array fit": bench.time(lambda: KMeans(k).fit(rows)), "read": bench.time(lambda: pl.read_parquet(path))}
    train(pl.DataFrame({"vector": rows[:5000]}), k=60, out=bench.folder / "out", overwrite=True)
    for job, out in {"train": None, "train and save": bench.folder / "out"}.items():
        seconds = bench.time(lambda: train(path, k=k, out=out, overwrite=True))  # noqa: B023
        row(
            job,
            "Python",
            size,
            seconds,
            floor=floor,
            notes=f"{(seconds - floor['read']) / floor['array fit']:.2f}× the fit, after the read",
        )

    def fit(name, count):
        return [sys.executable, "-c", FIT_SCRIPT, f"{name}.npy", count]

    def command(name, count):
        return [*KFERRY, "train", f"{name}.parquet", "-k", count, "--out", "out", "--overwrite"]

    for job, interface, make in (("fit", "estimator, as a process", fit), ("train and save", "CLI", command)):
        (seconds, peak), least = bench.process(make("vectors", k), 2), bench.process(make("tiny", 2), 2)[1]
        shares = f"{peak / rows.nbytes:.1f}× the array, or {(peak - least) / rows.nbytes:.1f}× without start-up's"
        note = f"{megabytes(peak)}: {shares}"
        row(job, interface, size, seconds, notes=note)
    seconds, peak = bench.process([*command("vectors", k), "--memory-limit", "500MB"], 1)
    row("train and save", "CLI, --memory-limit 500MB", size, seconds, notes=megabytes(peak))
