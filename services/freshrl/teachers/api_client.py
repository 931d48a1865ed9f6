"""HTTP access to the labeling API with a teacher's link."""

import re
import threading
from collections.abc import Callable
from typing import Any

import httpx
import stamina
from pydantic import ValidationError

from freshrl.contracts.errors import BackendUnavailableError, FreshError, ObjectNotFoundError
from freshrl.contracts.headers import API_HEADER
from freshrl.contracts.labeler_api import Session

RETRY_TIMEOUT_SECONDS = 120


class LabelingClosedError(FreshError):
    """The labeler is banned, or its quota or the run's budget is exhausted."""


ERROR_TYPES_BY_STATUS: dict[int, type[FreshError]] = {
    403: LabelingClosedError,
    404: ObjectNotFoundError,
    409: LabelingClosedError,
    429: BackendUnavailableError,
}


class LabelingApiClient:
    def __init__(self, link: str, stop_event: threading.Event) -> None:
        link_match = re.fullmatch(r"(https?://.+)/label/([\w-]+)/?", link.strip(), re.ASCII)
        if not link_match:  # the message omits `link`, which may contain a token
            raise FreshError("the URL must be a link from `freshrl invite --teacher`: http://HOST:PORT/label/TOKEN/")
        self.base_url, self.token = link_match.groups()
        self.stop_event = stop_event
        self._http_client = httpx.Client(headers={"Authorization": f"Bearer {self.token}"}, timeout=30)
        self.session = self._fetch_session(self._send_request)  # a wrong link must fail without retries
        if (role := self.session.role) != "teacher":
            raise FreshError(
                f"the link has role={role!r}, expected 'teacher': create one with `freshrl invite --teacher`"
            )

    def refresh_session(self) -> None:
        self.session = self._fetch_session(self.send_with_retries)

    def _fetch_session(self, send_request: Callable[[str, str], bytes]) -> Session:
        try:
            return Session.model_validate_json(send_request("GET", "session"))
        except ValidationError as error:
            raise FreshError(f"the server at {self.base_url} is not a freshrl labeling service") from error

    def send_with_retries(self, method: str, path: str, body: Any = None) -> bytes:
        """Retry for up to `RETRY_TIMEOUT_SECONDS` while the service restarts. Every request is safe to repeat."""

        def is_retryable(error: BaseException) -> bool:
            return isinstance(error, BackendUnavailableError) and not self.stop_event.is_set()

        add_retries = stamina.retry(on=is_retryable, attempts=None, timeout=RETRY_TIMEOUT_SECONDS, wait_max=2)
        return add_retries(self._send_request)(method, path, body)

    def _send_request(self, method: str, path: str, body: Any = None) -> bytes:
        try:
            response = self._http_client.request(method, f"{self.base_url}/api/{path}", json=body)
        except (httpx.TransportError, httpx.InvalidURL) as error:
            raise BackendUnavailableError(f"cannot reach the labeling service at {self.base_url}: {error}") from error
        status = response.status_code
        if API_HEADER not in response.headers:  # a proxy's response neither accepts nor rejects the request
            raise BackendUnavailableError(
                f"the server at {self.base_url} is not a freshrl labeling service (HTTP {status})"
            )
        if response.is_success:
            return response.content
        error_type = (
            BackendUnavailableError if response.is_server_error else ERROR_TYPES_BY_STATUS.get(status, FreshError)
        )
        raise error_type(f"the labeling service at {self.base_url} returned HTTP {status}: {response.text[:200]}")
