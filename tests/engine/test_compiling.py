"""Neither a change in Numba's private names nor a damaged cache costs more than the time to compile."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from tests.conftest import ROOT

# Renames words throughout Numba's source as it is imported. Numba still works, as a later release would.
RENAME = r"""
import re, sys
from importlib.machinery import SourceFileLoader

words, get_code, renamed = sys.argv[1:], SourceFileLoader.get_code, set()
pattern = re.compile(rf"\b({'|'.join(words)})\b")

def get_renamed_code(loader, module):
    source = loader.get_data(loader.path).decode() if module.partition(".")[0] == "numba" else ""
    if not (any(word in source for word in words) and (found := pattern.findall(source))):
        return get_code(loader, module)
    renamed.update(found)
    return compile(pattern.sub(r"\1_2", source), loader.path, "exec")

SourceFileLoader.get_code = get_renamed_code
"""
HASH = """
import numpy as np
from kferry.engine import row_hashes
result = row_hashes(np.array([[1.5, -2.0], [0.0, 7.0]]), 3).tolist()
"""
FIT = """
import numpy as np, kferry
rows = np.array([[0.0, 0.0], [0.0, 2.0], [10.0, 0.0], [10.0, 2.0]])
result = sorted(kferry.KMeans(2).fit(rows).cluster_centers_.tolist())
"""
REPORT = """
import json
from numba.core import event

with event.install_recorder("numba:compile") as compiles:
    exec({job!r})
assert renamed == set(words), "Numba no longer has one of these names."
print(json.dumps([result, bool(compiles.buffer)]))
"""

CACHE_NAMES = [
    "_cache",
    "FunctionCache",
    "IndexDataCacheFile",
    "_cache_file",
    "_impl",
    "_dump",
    "filename_base",
    "locator",
    "get_source_stamp",
    "cache_path",
    "_load_overload",
    "load_overload",
    "save_overload",
]
OTHER_NAMES = ["_nrt", "no_cpython_wrapper", "no_cfunc_wrapper", "refresh", "CPU_FEATURES", "ENABLE_AVX"]
DAMAGE = {
    "cut off": lambda content: content[: len(content) // 2],
    "hole": lambda content: content[: len(content) // 8] + bytes(64) + content[len(content) // 8 + 64 :],
    "empty": lambda _: b"",
    "garbage": lambda content: np.random.default_rng(0).bytes(len(content)),
}


def run(cache, renamed=(), job=HASH):
    """In a new process: the job's result, and whether anything was compiled."""
    command = [sys.executable, "-c", RENAME + REPORT.format(job=job), *renamed]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return tuple(json.loads(done.stdout))


def hashes_by_arithmetic():
    def mix(bits):
        for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 1):
            bits %= 2**64
            bits = (bits ^ bits >> 32) * factor
        return bits

    golden = 0x9E3779B97F4A7C15
    start, rows = mix(3 + golden), np.array([[1.5, -2.0], [0.0, 7.0]]).view(np.uint64).tolist()
    return [mix(start + sum(mix(bits + start + at * golden) for at, bits in enumerate(row, 1))) for row in rows]


HASHES = hashes_by_arithmetic()


@pytest.mark.parametrize("name", CACHE_NAMES)
def test_a_kernel_compiles_without_a_name_that_the_cache_needs(name, tmp_path):
    assert run(tmp_path, [name]) == (HASHES, True)


@pytest.mark.parametrize("names", [OTHER_NAMES, ["_nrt"], ["CPUTargetOptions"]], ids=" ".join)
def test_a_kernel_runs_twice_without_the_other_names(names, tmp_path):
    """The second run meets whatever the first one cached."""
    assert [run(tmp_path, names)[0] for _ in range(2)] == [HASHES, HASHES]


def test_a_fit_needs_none_of_the_names(tmp_path):
    assert run(tmp_path, CACHE_NAMES + OTHER_NAMES, FIT) == ([[0, 1], [10, 1]], True)


@pytest.fixture(scope="module")
def sound_cache(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    assert run(cache) == (HASHES, True)
    return cache


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("suffix", ["nbi", "nbc"], ids=["index", "data"])
def test_a_damaged_cache_file_is_compiled_again_once(suffix, damage, sound_cache, tmp_path):
    shutil.copytree(sound_cache, tmp_path, dirs_exist_ok=True)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    assert run(tmp_path) == (HASHES, True)
    assert run(tmp_path) == (HASHES, False)
    assert list(tmp_path.rglob(f"*.{suffix}")) == [file]


@pytest.mark.parametrize("method", ["Cache.flush", "IndexDataCacheFile.load", "IndexDataCacheFile.save"])
def test_a_kernel_runs_though_a_method_is_gone_and_the_index_is_empty(method, sound_cache, tmp_path):
    """These names are too common to rename throughout Numba."""
    shutil.copytree(sound_cache, tmp_path, dirs_exist_ok=True)
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    assert run(tmp_path, job=f"from numba.core import caching; caching.{method} = None{HASH}") == (HASHES, True)
