"""Expected errors, as opposed to bugs. The CLI prints each as one message, without a traceback."""


class FreshError(Exception):
    """An error that the user can correct. The message names the cause."""


class BackendUnavailableError(FreshError):
    """A backend is temporarily unavailable. A running service waits and retries."""


class InvalidDataError(FreshError):
    """A message or a stored object is malformed, so a retry cannot succeed."""


class ObjectNotFoundError(InvalidDataError):
    """The object store does not contain the requested key."""
