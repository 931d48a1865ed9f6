"""Errors that reject a request, each with its HTTP status code."""

from freshrl.contracts.errors import FreshError


class RequestError(FreshError):
    status_code = 422


class ForbiddenError(RequestError):
    status_code = 403


class NotFoundError(RequestError):
    """The resource does not exist, or the caller may not know that it does."""

    status_code = 404


class NameConflictError(RequestError):
    status_code = 409


class QuotaExceededError(RequestError):
    """A labeler's quota, the run's budget or a sign-up link's participant limit is exhausted."""

    status_code = 409
