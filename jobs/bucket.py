"""Artifacts in S3-compatible storage. It needs the extra `s3`, so only `storage` imports it, and late."""

import contextlib
import errno
import io
import os
from collections.abc import Iterator, Mapping
from typing import IO, Any

import boto3
import botocore.session
from boto3.exceptions import Boto3Error
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, SSLError
from django.core.files import File
from storages.backends.s3 import S3Storage
from urllib3.exceptions import HTTPError

from jobs.storage import Unavailable

ATTEMPTS = 3
CONNECT_SECONDS = 5
SILENCE_SECONDS = 30
PARTS_AT_ONCE = 3  # each is held in memory, and has 8 MB
_SKIPPED_BYTES = 256 << 10  # reading past so many costs less than a new request
_KEYS_REFUSED = "refuses the portal's keys"
_REFUSALS = {
    "NoSuchBucket": "has no bucket of the name that the portal was given",
    **dict.fromkeys(("403", "AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch"), _KEYS_REFUSED),
}


class _Backend(S3Storage):  # type: ignore[misc]
    def _create_session(self) -> Any:
        """One that takes no profile or file from the machine."""
        fixed = {"profile": None, "config_file": os.devnull, "credentials_file": os.devnull, "csm_enabled": False}
        core = botocore.session.Session({name: (None, None, value, None) for name, value in fixed.items()})
        return boto3.Session(self.access_key, self.secret_key, botocore_session=core)


class Bucket:
    """Thread-safe. A call raises FileNotFoundError or Unavailable."""

    def __init__(self, given: Mapping[str, str]) -> None:
        transfers = TransferConfig(max_concurrency=PARTS_AT_ONCE, preferred_transfer_client="classic")
        transfers.max_in_memory_upload_chunks = PARTS_AT_ONCE
        self._prefix = given["PREFIX"].rstrip("/")
        self._backend = _Backend(
            endpoint_url=given["URL"],
            bucket_name=given["BUCKET"],
            access_key=given["ACCESS_KEY"],
            secret_key=given["SECRET_KEY"],
            session_profile=None,
            region_name=given["REGION"] or "us-east-1",
            location=self._prefix,
            verify=given["CA_FILE"] or True,
            # Left to guess, it would label model.tar.gz as a tar that was compressed for the journey.
            object_parameters={"ContentType": "application/octet-stream"},
            transfer_config=transfers,
            client_config=Config(
                defaults_mode="legacy",  # "auto" asks the machine's metadata service for its region
                proxies={},
                signature_version="s3v4",
                s3={"addressing_style": "path"},
                connect_timeout=CONNECT_SECONDS,
                read_timeout=SILENCE_SECONDS,
                retries={"mode": "standard", "total_max_attempts": ATTEMPTS},
                max_pool_connections=32,
                # Not every compatible server knows the newer checksums.
                request_checksum_calculation="when_required",
                response_checksum_validation="when_required",
            ),
        )

    def put(self, name: str, content: IO[bytes]) -> None:
        with _translated():
            self._backend.save(name, File(content))

    def has(self, name: str) -> bool:
        with _translated():
            return bool(self._backend.exists(name))

    def delete(self, name: str) -> None:
        with _translated():
            self._backend.delete(name)

    def open(self, name: str) -> IO[bytes]:
        """The backend's own file would first copy the whole object."""
        with _translated():
            stored = self._backend.bucket.Object(f"{self._prefix}/{name}".lstrip("/"))
            return io.BufferedReader(_Reader(stored))


class _Reader(io.RawIOBase):
    """One answer is read for as long as the reads follow on. After a jump or a break, it asks for the rest."""

    _body: Any = None

    def __init__(self, stored: Any) -> None:
        # An answer to HEAD would not tell a missing object from a missing bucket.
        answer = stored.get()
        self._stored, self._body = stored, answer["Body"]
        self._size, self._version = int(answer["ContentLength"]), answer["ETag"]
        self._position = self._body_position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size or not len(buffer):
            return 0
        try:
            data = self._next(len(buffer))
        except Unavailable:  # a server hangs up on a reader that has paused
            self._hang_up()
            data = self._next(len(buffer))
        buffer[: len(data)] = data
        self._position = self._body_position = self._position + len(data)
        return len(data)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _next(self, count: int) -> bytes:
        gap = self._position - self._body_position
        with _translated():
            if self._body is None or not 0 <= gap <= _SKIPPED_BYTES or (gap and len(self._body.read(gap)) != gap):
                self._hang_up()
                self._body = self._stored.get(Range=f"bytes={self._position}-", IfMatch=self._version)["Body"]
            return bytes(self._body.read(count))

    def _hang_up(self) -> None:
        if self._body is not None:
            self._body.close()
            self._body = None


@contextlib.contextmanager
def _translated() -> Iterator[None]:
    """Users read these words, so they name no address. The cause stays attached, for the log."""
    try:
        yield
    except ClientError as error:
        code = str(error.response.get("Error", {}).get("Code"))[:100]
        if code == "NoSuchKey":
            raise FileNotFoundError(errno.ENOENT, "The artifact store does not have the file") from error
        raise Unavailable(errno.EIO, f"The artifact store {_REFUSALS.get(code, f'answers {code}')}") from error
    except SSLError as error:
        raise Unavailable(errno.EIO, "The artifact store has no TLS certificate that the portal trusts") from error
    except (BotoCoreError, Boto3Error, HTTPError) as error:
        raise Unavailable(errno.EIO, "The artifact store cannot be reached") from error
