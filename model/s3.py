"""A path on S3, which answers the questions that jobs ask of a local one. So no job needs to know of S3."""

import errno
import io
import os
import re
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Self
from urllib.parse import urlsplit

from .errors import DataError, UsageError, missing_lake

if sys.platform == "win32":
    from pathlib import WindowsPath as LocalPath
else:
    from pathlib import PosixPath as LocalPath

_CONNECT_SECONDS = 3
_ATTEMPTS = 3
_CAUSES = {
    "NoSuchBucket": "the bucket does not exist",
    "NoSuchKey": "the bucket has no such key",
    "InvalidAccessKeyId": "the server does not know the access key. Check AWS_ACCESS_KEY_ID, or the profile",
    "SignatureDoesNotMatch": "the secret key is wrong. Check AWS_SECRET_ACCESS_KEY, or the profile",
    "InvalidToken": "the session token is wrong. Check AWS_SESSION_TOKEN, or the profile",
    "ExpiredToken": "the session token has expired. Sign in again",
    "AccessDenied": "access is denied. Check the keys, and what they may do in this bucket",
    "PreconditionFailed": "another program wrote it meanwhile. Run again once that is complete",
}


class S3Error(DataError, OSError):
    """Callers that explain a file's errors explain this one too, from its `strerror`."""

    code = ""
    """The server's name for the failure."""


class S3Path(LocalPath):
    """An object, or a folder: the keys that start with its name and a slash. It is read here, and never written."""

    @classmethod
    def parse(cls, url: str) -> Self:
        """The errors show no part of `url`, which may hold a secret."""
        found = re.fullmatch(r"s3://?([\w.-]+)(?:/(.*?)/?)?", url, re.IGNORECASE | re.DOTALL)
        if not found or re.search(r"\?[\w-]+=", url):
            raise UsageError(
                "s3://... is a URL that takes only a bucket and a key, as in s3://bucket/folder/file.csv. "
                "Give keys and other settings in the AWS environment variables or in a profile"
            )
        if {"", ".", ".."} & {found[1], *(found[2].split("/") if found[2] else ())}:
            raise UsageError("an s3:// path cannot have two slashes in a row, or a folder named . or ..")
        return cls("s3:", found[1], found[2] or "")

    def __str__(self) -> str:
        return "s3://" + "/".join(self.parts[1:]) if self.parts[:1] == ("s3:",) else "/".join(self.parts)

    @property
    def key(self) -> str:
        return "/".join(self.parts[2:])

    def request(self, operation: str, **arguments: Any) -> Any:
        """One of the S3 client's operations, on this object."""
        with self.errors():
            return getattr(client(), operation)(Bucket=self.parts[1], Key=self.key, **arguments)

    def listing(self, start: str = "", *, deep: bool = True, page: int = 1000) -> Iterator[tuple[str, Any]]:
        """The name within this folder, and the ETag and Size, of each object whose name has this start."""
        folder = self.key + "/" if self.key else ""
        asked = {"Bucket": self.parts[1], "Prefix": folder + start} | ({} if deep else {"Delimiter": "/"})
        with self.errors():
            pages = client().get_paginator("list_objects_v2").paginate(**asked, PaginationConfig={"PageSize": page})
            for each in pages:
                yield from ((found["Key"][len(folder) :], found) for found in each.get("Contents", ()))

    def iterdir(self) -> Any:
        return (self / name for name in dict.fromkeys(name.partition("/")[0] for name, _ in self.listing()) if name)

    def head(self) -> dict[str, Any] | None:
        """What the server knows of the object, if there is one."""
        try:
            return self.request("head_object") if self.key else None
        except S3Error as error:
            if error.code == "404":
                return None
            if error.code:
                self._has_entries()  # The answer to a HEAD request has no body to tell the cause. A listing's has.
            raise

    def _has_entries(self) -> bool:
        return any(self.listing(page=1))

    def exists(self, **_: Any) -> bool:
        return self.head() is not None or self.is_dir()

    def is_file(self, **_: Any) -> bool:
        return (head := self.head()) is not None and bool(head["ContentLength"] or not self._has_entries())

    def is_dir(self, **_: Any) -> bool:
        """Some tools mark a folder with an empty object of its name."""
        return not ((head := self.head()) and head["ContentLength"]) and (self._has_entries() or not self.key)

    def is_fifo(self) -> bool:
        return False

    is_char_device = is_symlink = is_fifo

    def absolute(self) -> Self:
        return self

    def resolve(self, strict: bool = False) -> Self:
        return self

    def stat(self, **_: Any) -> os.stat_result:
        if (head := self.head()) is None:
            self._has_entries()  # The bucket may be what is absent.
            raise FileNotFoundError(errno.ENOENT, _CAUSES["NoSuchKey"], str(self))
        return os.stat_result((stat.S_IFREG, 0, 0, 1, 0, 0, head["ContentLength"], 0, 0, 0))

    def open(self, mode: str = "r", buffering: int = -1, *text_options: Any, **more: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        if mode not in ("r", "rb"):
            raise io.UnsupportedOperation("an object is written whole, through staged_file")
        file = self.reader()
        return file if mode == "rb" else io.TextIOWrapper(file, *text_options, **more)

    def reader(self, etag: str | None = None) -> io.BufferedReader:
        """One version of the object from start to end, whatever replaces it meanwhile. `etag` says which."""
        return io.BufferedReader(_Body(self, self.request("get_object", **({"IfMatch": etag} if etag else {}))["Body"]))

    def client_settings(self) -> dict[str, str]:
        """What the AWS settings come to for this bucket, for a library with an S3 client of its own."""
        with self.errors():
            # Such a client does not follow a redirect to the bucket's region.
            answer = client().list_objects_v2(Bucket=self.parts[1], Prefix=f"{self.key}/".lstrip("/"), MaxKeys=1)
            region = answer["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")
            keys, endpoint = _connection()[0].get_credentials().get_frozen_credentials(), client().meta.endpoint_url
        is_usual = re.fullmatch(r"https://s3(\.[a-z0-9-]+)?\.amazonaws\.com", endpoint)
        settings = {
            "AWS_ACCESS_KEY_ID": keys.access_key,
            "AWS_SECRET_ACCESS_KEY": keys.secret_key,
            "AWS_SESSION_TOKEN": keys.token,
            "AWS_REGION": region or client().meta.region_name,
            "AWS_ENDPOINT_URL": not is_usual and endpoint,
            "AWS_ALLOW_HTTP": endpoint.startswith("http:") and "true",
        }
        return {name: value for name, value in settings.items() if value}

    @contextmanager
    def errors(self) -> Iterator[None]:
        """In kferry's own words, since those of a server or of the library may quote a key."""
        try:
            from botocore import exceptions
        except ImportError:
            raise missing_lake(str(self), "botocore") from None
        code = ""
        try:
            yield
            return
        except exceptions.ClientError as error:
            code = str(error.response.get("Error", {}).get("Code"))
            cause = _CAUSES.get("AccessDenied" if code == "403" else code, f"the server answered {code}")
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
            cause = "no AWS keys were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
        except (exceptions.ProfileNotFound, exceptions.ConfigParseError, exceptions.InvalidRegionError) as error:
            cause = str(error)
        except exceptions.SSLError:
            cause = f"no secure connection to {_server()} could be made. Check AWS_ENDPOINT_URL and AWS_CA_BUNDLE"
        except exceptions.ConnectionError:
            cause = f"the connection to {_server()} was refused or got no answer. Check AWS_ENDPOINT_URL"
        except (exceptions.HTTPClientError, exceptions.IncompleteReadError):
            cause = f"the connection to {_server()} was lost, or a key has a character that HTTP does not allow"
        except (exceptions.BotoCoreError, ValueError) as error:
            cause = f"the AWS library stopped with {type(error).__name__}. Check the AWS settings"
        failure = S3Error(f"Cannot use {self}: {cause}")
        failure.code, failure.strerror = code, cause
        raise failure from None


class _Body(io.RawIOBase):
    def __init__(self, path: S3Path, body: Any) -> None:
        self._path, self._body = path, body

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with self._path.errors():
            data = self._body.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        self._body.close()
        super().close()


def client() -> Any:
    return _connection()[1]


def _server() -> str:
    return urlsplit(client().meta.endpoint_url).netloc.rpartition("@")[2]


def _connection() -> tuple[Any, Any]:
    return _connect(os.getpid(), frozenset(each for each in os.environ.items() if each[0].startswith("AWS_")))


@lru_cache(maxsize=1)
def _connect(_process: int, _settings: object) -> tuple[Any, Any]:
    """A session and its client. They are made anew after a fork, and when a program changes its settings."""
    from botocore.config import Config
    from botocore.session import Session

    session = Session()
    config = Config(
        connect_timeout=_CONNECT_SECONDS,
        retries={"mode": "standard", "total_max_attempts": session.get_config_variable("max_attempts") or _ATTEMPTS},
        # Many S3-compatible servers lack the newer checksums. Uploads carry an MD5 digest instead.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return session, session.create_client("s3", region_name=os.environ.get("AWS_REGION") or None, config=config)
