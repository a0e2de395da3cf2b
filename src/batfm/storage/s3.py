"""Requests to S3, retried until they are whole. boto3 finds the endpoint and the credentials.

A fault of one object is an OSError that names it. A fault of the service is `Unreachable`, which
stops the job, so that an outage is never written to a ledger as bad recordings. No message
repeats boto3's text, which can hold the endpoint or a key.

Without credentials, requests go unsigned, which public buckets allow.
"""

import errno
import os
import random
import threading
import time
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, TypeVar

import boto3
import botocore.session
import urllib3
from botocore import UNSIGNED
from botocore import exceptions as aws
from botocore.config import Config

from batfm.errors import Unreachable

T = TypeVar("T")
ATTEMPTS = 14
REQUESTER_PAYS = "BATFM_REQUESTER_PAYS"  # the buckets whose charges the user accepts
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.05, 15.0
_PASSING = (
    aws.ConnectionError,
    aws.HTTPClientError,
    aws.IncompleteReadError,
    urllib3.exceptions.HTTPError,
)
_OBJECT_FAULTS = {
    "NoSuchKey": (errno.ENOENT, "no such object"),
    "404": (errno.ENOENT, "no such object"),
    "NoSuchBucket": (errno.ENOENT, "no such bucket"),
    "InvalidObjectState": (errno.EACCES, "the object is archived; restore it first"),
    "PreconditionFailed": (errno.EIO, "the object changed while it was being read"),
    "InvalidRange": (errno.ERANGE, "the object is shorter than expected"),
}
_DENIALS = ("AccessDenied", "403")
_making_client = threading.Lock()
_readable_buckets: set[str] = set()  # those that have answered this process


class Corrupted(Exception):
    """A body did not match its checksum. `request` tries again."""


def split_url(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix("s3://").partition("/")
    return bucket, key


def request(url: str, action: Callable[[Any, dict[str, str]], T]) -> T:
    """Call `action(client, {"Bucket": …, "Key": …})`, again whenever it fails in passing."""
    bucket, key = split_url(url)
    where, corruptions = {"Bucket": bucket, "Key": key} | _payer(bucket), 0
    for attempt in range(ATTEMPTS):
        if attempt:
            time.sleep(random.uniform(0, min(_FIRST_PAUSE_S * 2**attempt, _LONGEST_PAUSE_S)))
        try:
            with _making_client:
                client = _client(os.getpid())
            result = action(client, where)
            _readable_buckets.add(bucket)
            return result
        except (Corrupted, aws.FlexibleChecksumError):
            cause, corruptions = "corrupted bodies", corruptions + 1
            if corruptions == 5:
                raise OSError(errno.EIO, "it does not match its checksum on S3", url) from None
        except aws.ClientError as error:
            cause = error.response.get("Error", {}).get("Code") or "an error"
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
            if cause in _DENIALS:
                raise _denial(url, client) from None
            if cause in _OBJECT_FAULTS:
                raise OSError(*_OBJECT_FAULTS[cause], url) from None
            if status < 500 and status not in (408, 429) and cause != "RequestTimeout":
                raise Unreachable(f"{url}: S3 refused the request ({cause})") from None
        except _PASSING as error:
            cause = type(error).__name__
        except aws.ParamValidationError:
            raise OSError(errno.EINVAL, "not a valid bucket and key", url) from None
        except aws.BotoCoreError as error:
            raise Unreachable(
                f"{url}: boto3 cannot use S3 ({type(error).__name__}); "
                "check its credentials, profile and endpoint"
            ) from None
    raise Unreachable(f"{url}: S3 failed {ATTEMPTS} times ({cause}); run the same command again")


def list_objects(url: str) -> Iterator[tuple[str, int]]:
    """The URL and size of each object under a folder, a page at a time."""
    bucket, key = split_url(url)
    query = {"Bucket": bucket, "Prefix": key.removesuffix("/") + "/" if key else ""}
    query |= _payer(bucket)
    while True:
        page = request(url, lambda client, _: client.list_objects_v2(**query))
        for found in page.get("Contents", []):
            yield f"s3://{bucket}/{found['Key']}", found["Size"]
        if not page.get("IsTruncated"):
            return
        query["ContinuationToken"] = page["NextContinuationToken"]


def head(url: str) -> dict[str, Any]:
    return request(url, lambda client, where: client.head_object(**where, ChecksumMode="ENABLED"))


def read_range(url: str, start: int, stop: int, etag: str | None = None) -> tuple[bytes, int, str]:
    """The bytes, the object's size and its ETag. With an `etag`, a changed object is an error."""

    def get(client: Any, where: dict[str, str]) -> tuple[bytes, int, str]:
        condition = {"IfMatch": etag} if etag else {}
        reply = client.get_object(**where, Range=f"bytes={start}-{stop - 1}", **condition)
        body, total = reply["Body"].read(), reply.get("ContentRange", "").rpartition("/")[2]
        if not total:  # the server sent the whole object
            body, total = body[start:stop], len(body)
        if len(body) != max(min(stop, int(total)) - start, 0):
            raise Corrupted
        return body, int(total), reply["ETag"]

    return request(url, get)


def _payer(bucket: str) -> dict[str, str]:
    accepted = os.environ.get(REQUESTER_PAYS, "").replace(",", " ").split()
    return {"RequestPayer": "requester"} if bucket in accepted else {}


def _denial(url: str, client: Any) -> Exception:
    """S3 does not say why it denies a request, so name each remedy that could apply."""
    bucket, _ = split_url(url)
    remedy = (
        f"; if the bucket is Requester Pays, set {REQUESTER_PAYS}={bucket} to have your AWS "
        "account charged for reading it"
    )
    if _payer(bucket):
        remedy = ""
    if client.meta.config.signature_version is not UNSIGNED:
        return OSError(errno.EACCES, f"access denied{remedy}", url)
    if bucket in _readable_buckets or _is_listable(client, bucket):
        return OSError(errno.EACCES, "access denied: the object is not public", url)
    # A job that has lost its credentials must stop, and not skip every recording.
    return Unreachable(
        f"{url}: access denied, and boto3 found no AWS credentials; set AWS_PROFILE, or "
        f"AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY{remedy}"
    )


def _is_listable(client: Any, bucket: str) -> bool:
    try:
        client.list_objects_v2(Bucket=bucket, MaxKeys=1)
    except (aws.ClientError, aws.BotoCoreError):
        return False
    return True


@cache
def _client(process: int) -> Any:
    """One for each process, since a forked worker must not share its parent's connections."""
    config = Config(
        retries={"total_max_attempts": 1},  # botocore would not retry a body that is cut short
        max_pool_connections=128,
        connect_timeout=10,
        read_timeout=30,
    )
    session = botocore.session.get_session()
    # Dates go unused, and parsing them is a tenth of the cost of listing and fetching a file.
    session.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=str)
    if session.get_credentials() is None:
        config = config.merge(Config(signature_version=UNSIGNED))
    try:
        return boto3.Session(botocore_session=session).client("s3", config=config)
    except ValueError:
        raise Unreachable("boto3's S3 endpoint is not a valid URL") from None
