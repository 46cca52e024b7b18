"""Outputs on S3. An object appears whole when its upload completes, but several cannot change together."""

import base64
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from .errors import OutputError, already_exists, is_an_input
from .s3 import S3Error, S3Path

_PART_BYTES = 16 * 2**20
_MOST_PARTS = 10_000
_PARTS_AT_ONCE = 4
_SPARE = ".kferry-new-"


def check_object(path: Path, overwrite: bool, inputs: Iterable[Path]) -> None:
    if path in inputs:
        raise is_an_input(path)
    with suppress(S3Error):  # What is above the output may be closed to the user.
        if ((S3Path(path.parent).head()) or {}).get("ContentLength"):
            raise OutputError(f"Cannot write {path}: {path.parent} is a file, not a folder")
    if path.is_dir():
        raise OutputError(f"{path} is a folder. Name a file to write")
    if not overwrite and path.is_file():
        raise already_exists(path)


def upload(
    file: Path, path: Path, overwrite: bool, alongside: Callable[[], AbstractContextManager[object]] = nullcontext
) -> None:
    target, size = S3Path(path), file.stat().st_size
    if size <= _PART_BYTES:
        with alongside():
            _put(target, file.read_bytes(), overwrite)
        return
    part_bytes = max(_PART_BYTES, -(-size // _MOST_PARTS))
    ours = {"UploadId": target.request("create_multipart_upload")["UploadId"]}

    def send(index: int) -> dict[str, Any]:
        with file.open("rb") as source:
            source.seek(index * part_bytes)
            sent = target.request("upload_part", PartNumber=index + 1, **ours, **_body(source.read(part_bytes)))
        return {"PartNumber": index + 1, "ETag": sent["ETag"]}

    try:
        with ThreadPoolExecutor(_PARTS_AT_ONCE, "kferry-upload") as pool:
            parts = list(pool.map(send, range(-(-size // part_bytes))))
        with alongside():
            _finish(target, "complete_multipart_upload", overwrite, MultipartUpload={"Parts": parts}, **ours)
    except BaseException:
        with suppress(S3Error):
            target.request("abort_multipart_upload", **ours)
        raise


@contextmanager
def provisional_object(path: Path, content: bytes, overwrite: bool) -> Iterator[None]:
    target = S3Path(path)
    old = target.read_bytes() if overwrite and target.is_file() else None
    _put(target, content, overwrite)
    try:
        yield
    except BaseException:
        with suppress(S3Error):
            if old is None:
                target.request("delete_object")
            else:
                _put(target, old, True)
        raise


def replace_objects(new: Path, folder: Path, names: Sequence[str], overwrite: bool) -> None:
    """Put the files of `new` in place of the set `names`. The folder never holds files of both sets.

    The old files go, but for the first. One upload then replaces that, and the other new files follow. A spare copy
    of the new set is made beforehand, so one of the two sets is whole at every moment.
    """
    target, written = S3Path(folder), [name for name in names if (new / name).exists()]
    old = [name for name in names if overwrite and (target / name).is_file()]
    spare = target / (_SPARE + os.urandom(6).hex())
    for name in written if old else ():
        upload(new / name, spare / name, True)
    try:
        for name in reversed(old):
            if name != written[0]:
                (target / name).request("delete_object")
        first = _put(target / written[0], (new / written[0]).read_bytes(), overwrite)
        for name in written[1:]:
            upload(new / name, target / name, overwrite)
        if ((target / written[0]).head() or {}).get("ETag") != first:
            for name in written[1:]:
                (target / name).request("delete_object")
            raise OutputError(f"Another run wrote to {folder} at the same time, so files may be absent. Run again")
    except S3Error as error:
        if old:
            error.strerror = f"{error.strerror}. The folder may lack some files, and all the new ones are in {spare}"
        raise
    with suppress(S3Error):
        for name, _ in list(target.listing(_SPARE)):
            (target / name).request("delete_object")


def _put(path: S3Path, content: bytes, overwrite: bool) -> str:
    return _finish(path, "put_object", overwrite, **_body(content))


def _finish(path: S3Path, operation: str, overwrite: bool, **arguments: Any) -> str:
    """The request that makes an object appear. Returns its ETag."""
    if overwrite:
        return path.request(operation, **arguments)["ETag"]
    if path.is_file():  # Some servers ignore the condition below.
        raise already_exists(path)
    try:
        return path.request(operation, IfNoneMatch="*", **arguments)["ETag"]
    except S3Error as error:
        if error.code == "NotImplemented":  # And some refuse it.
            return path.request(operation, **arguments)["ETag"]
        raise already_exists(path) if error.code == "PreconditionFailed" else error from None


def _body(content: bytes) -> dict[str, Any]:
    digest = hashlib.md5(content, usedforsecurity=False).digest()
    return {"Body": content, "ContentMD5": base64.b64encode(digest).decode()}
