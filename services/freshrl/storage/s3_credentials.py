"""Selects the S3 credentials from the standard AWS_* variables.

Exactly one source is used, with no fallback. A metadata service is contacted only if a variable names it.
"""

import os
import re
import threading
from xml.etree.ElementTree import ParseError

import urllib3
from minio.credentials.credentials import Credentials
from minio.credentials.providers import AWSConfigProvider, IamAwsProvider, Provider, StaticProvider

from freshrl.contracts.errors import BackendUnavailableError, FreshError

ROLE_VARIABLES = {
    "AWS_WEB_IDENTITY_TOKEN_FILE": "AWS_ENDPOINT_URL_STS",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": None,
    "AWS_CONTAINER_CREDENTIALS_FULL_URI": None,
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": "AWS_EC2_METADATA_SERVICE_ENDPOINT",
}
"""The variable that selects each kind of role, in `IamAwsProvider`'s order, and the one that overrides its endpoint."""


class S3Credentials(Provider):
    def __init__(self) -> None:
        self.source, self._provider = _select_provider()
        """The names of the variables that selected the credentials."""
        self._lock = threading.Lock()

    def retrieve(self) -> Credentials:
        """Return the credentials. A role's are cached, and fetched again when they expire."""
        try:
            with self._lock:
                return self._provider.retrieve()
        except (ValueError, KeyError, OSError, ParseError, urllib3.exceptions.HTTPError) as error:
            reason = re.sub(r"\?\S+", "", repr(error))  # the query of an STS request holds the identity token
            raise BackendUnavailableError(f"cannot get S3 credentials from {self.source}: {reason}") from None


def _select_provider() -> tuple[str, Provider]:
    access_key, secret_key = os.environ.get("AWS_ACCESS_KEY_ID"), os.environ.get("AWS_SECRET_ACCESS_KEY")
    if access_key and secret_key:
        session_token = os.environ.get("AWS_SESSION_TOKEN")
        source = f"AWS_ACCESS_KEY_ID{', AWS_SESSION_TOKEN' if session_token else ''} and AWS_SECRET_ACCESS_KEY"
        return source, StaticProvider(access_key, secret_key, session_token)
    if access_key or secret_key:
        raise FreshError("FRESHRL_STORE needs both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, but only one is set")
    if os.environ.get("AWS_PROFILE"):
        return "AWS_PROFILE", AWSConfigProvider()
    for variable, endpoint_variable in ROLE_VARIABLES.items():
        if os.environ.get(variable):
            endpoint = os.environ.get(endpoint_variable, "") if endpoint_variable else ""
            # No retries: urllib3 would log the URL, and callers retry after `BackendUnavailableError`.
            pool = urllib3.PoolManager(timeout=urllib3.Timeout(connect=3, read=10), retries=False)
            return variable, IamAwsProvider(custom_endpoint=endpoint.rstrip("/"), http_client=pool)
    raise FreshError(
        "FRESHRL_STORE needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, or a role from one of "
        + ", ".join(ROLE_VARIABLES)
    )
