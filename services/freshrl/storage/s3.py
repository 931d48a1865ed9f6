"""The deployed object store: any S3-compatible server, through the minio client."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit

import urllib3
from minio import Minio
from minio.error import MinioException, S3Error

from freshrl.contracts.errors import BackendUnavailableError, FreshError, ObjectNotFoundError
from freshrl.storage.s3_credentials import S3Credentials

CREDENTIAL_ERROR_CODES = {
    "InvalidAccessKeyId",
    "SignatureDoesNotMatch",
    "ExpiredToken",
    "InvalidToken",
    "InvalidTokenId",
}
REGION_ERROR_CODES = {"AuthorizationHeaderMalformed", "PermanentRedirect", "IllegalLocationConstraintException"}
MAX_POOLED_CONNECTIONS = 40
"""The number of threads that serve the labeling API."""
# minio's default is a five-minute timeout with five retries, which would hide an outage.
TIMEOUT = urllib3.Timeout(connect=3, read=20)
RETRY_POLICY = urllib3.Retry(
    total=4,
    read=2,
    other=1,
    redirect=False,
    allowed_methods=None,  # every request is idempotent, apart from leaving an empty multipart upload
    status_forcelist=(408, 429, 500, 502, 503, 504),
    backoff_factor=0.1,
    backoff_jitter=0.1,
    raise_on_status=False,
    respect_retry_after_header=False,
)


class _PreloadingPool(urllib3.PoolManager):
    """Reads each body inside urllib3's retry loop, so that an interrupted download is also retried."""

    def urlopen(  # type: ignore[override]
        self, method: str, url: str, redirect: bool = True, **options: Any
    ) -> urllib3.BaseHTTPResponse:
        return super().urlopen(method, url, redirect, **options | {"preload_content": True})


class S3Store:
    def __init__(
        self, *, endpoint: str, bucket: str, prefix: str, credentials: S3Credentials, region: str | None = None
    ) -> None:
        """Without `region`, the client requests the bucket's region from the server."""
        self._endpoint = endpoint
        self._bucket = bucket
        self._run_prefix = prefix
        self._credential_source = credentials.source
        pool = _PreloadingPool(timeout=TIMEOUT, retries=RETRY_POLICY, maxsize=MAX_POOLED_CONNECTIONS)
        with self._translate_errors():
            url = urlsplit(endpoint)
            self._client = Minio(
                endpoint=url.netloc,
                credentials=credentials,
                region=region,
                secure=url.scheme == "https",
                http_client=pool,
            )

    def put(self, key: str, data: bytes) -> None:
        with self._translate_errors():
            try:
                self._upload(key, data)
            except S3Error as error:
                if error.code != "NoSuchBucket":
                    raise
                self._create_bucket()
                self._upload(key, data)

    def get(self, key: str) -> bytes:
        with self._translate_errors(key):
            return self._client.get_object(bucket_name=self._bucket, object_name=self._run_prefix + key).data

    def list_keys(self, prefix: str) -> list[str]:
        return self._list_names(f"{prefix}/")

    def list_prefixes(self) -> list[str]:
        """The first components of the keys that have several."""
        return [name.removesuffix("/") for name in self._list_names("") if name.endswith("/")]

    def delete(self, key: str) -> None:
        with self._translate_errors():
            self._client.remove_object(bucket_name=self._bucket, object_name=self._run_prefix + key)

    def _list_names(self, prefix: str) -> list[str]:
        with suppress(ObjectNotFoundError), self._translate_errors(f"{prefix}*"):
            objects = self._client.list_objects(bucket_name=self._bucket, prefix=self._run_prefix + prefix)
            return sorted(str(item.object_name).removeprefix(self._run_prefix) for item in objects)
        return []  # the bucket does not exist until the first `put`

    def _create_bucket(self) -> None:
        try:
            self._client.make_bucket(bucket_name=self._bucket)
        except S3Error as error:
            if error.code == "AccessDenied":
                raise BackendUnavailableError(
                    f"bucket {self._bucket} does not exist at {self._endpoint}, and s3:CreateBucket is denied"
                ) from error
            if error.code != "BucketAlreadyOwnedByYou":  # by another process, or by a request that was retried
                raise

    def _upload(self, key: str, data: bytes) -> None:
        self._client.put_object(
            bucket_name=self._bucket, object_name=self._run_prefix + key, data=BytesIO(data), length=len(data)
        )

    @contextmanager
    def _translate_errors(self, requested_key: str | None = None) -> Iterator[None]:
        """Translate client errors. A missing key or bucket is `ObjectNotFoundError` only with `requested_key`."""
        description = f"the S3 store at {self._endpoint}"
        try:
            yield
        except S3Error as error:
            if requested_key and error.code in {"NoSuchKey", "NoSuchBucket"}:
                raise ObjectNotFoundError(f"key {requested_key} not found in the object store") from error
            if error.code in CREDENTIAL_ERROR_CODES:
                raise BackendUnavailableError(
                    f"{description} refused the credentials from {self._credential_source} ({error.code})"
                ) from error
            if error.code == "AccessDenied":
                raise BackendUnavailableError(
                    f"{description} denied access to bucket {self._bucket}: the credentials from "
                    f"{self._credential_source} need s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject, "
                    "and s3:GetBucketLocation unless AWS_REGION is set"
                ) from error
            hint = " (set AWS_REGION to the bucket's region)" if error.code in REGION_ERROR_CODES else ""
            raise BackendUnavailableError(f"{description} returned {error.code}: {error.message}{hint}") from error
        except (urllib3.exceptions.HTTPError, MinioException) as error:
            raise BackendUnavailableError(f"cannot reach {description}: {error.__cause__ or error}") from error
        except ValueError as error:
            raise FreshError(f"cannot use {description}: {error}") from error
