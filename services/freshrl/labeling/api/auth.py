"""Authenticates requests by bearer token, and declares the routes' FastAPI dependencies."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Annotated, cast

from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from freshrl.labeling.admission import SignupLink
from freshrl.labeling.api.rate_limiter import RequestRateLimiter
from freshrl.labeling.context import LabelingContext
from freshrl.labeling.errors import ForbiddenError
from freshrl.labeling.tokens import AuthenticatedLabeler, hash_token

MAX_CACHED_TOKENS = 50_000
REVOCATION_TTL_SECONDS = 1


class RevocationCache:
    """The hashes of revoked tokens, reloaded on demand at most once per `REVOCATION_TTL_SECONDS`."""

    def __init__(self, context: LabelingContext, clock: Callable[[], float]) -> None:
        self._context, self._clock, self._expires_at = context, clock, 0.0
        self._load_task: asyncio.Task[frozenset[str]] | None = None

    async def is_revoked(self, token: str) -> bool:
        """Concurrent requests share one query. If it fails they fail too: a stale set could admit a revoked token."""
        if self._load_task is None or (self._load_task.done() and self._clock() >= self._expires_at):
            self._expires_at = self._clock() + REVOCATION_TTL_SECONDS
            self._load_task = asyncio.create_task(run_in_threadpool(self._context.links.read_revoked_hashes))
        return hash_token(token) in await asyncio.shield(self._load_task)

    def invalidate(self) -> None:
        self._load_task = None


class Authenticator:
    """A token's identity never changes, so it is cached. Revocations and bans are checked on each request."""

    def __init__(self, context: LabelingContext, clock: Callable[[], float]) -> None:
        self._context = context
        self._rate_limiter = RequestRateLimiter(clock)
        self._labeler_cache: dict[str, AuthenticatedLabeler] = {}
        self._signup_link_cache: dict[str, SignupLink] = {}
        self.revocation_cache = RevocationCache(context, clock)

    async def authenticate_labeler(self, request: HTTPConnection, token: str) -> AuthenticatedLabeler:
        lookup = self._context.labeler_repository.authenticate_token
        labeler = await self._resolve_token(request, token, self._labeler_cache, lookup)
        self._rate_limiter.count_request(labeler.role, f"{labeler.id} {labeler.has_owner_access}")
        return labeler

    async def authenticate_owner(self, request: Request, token: str) -> AuthenticatedLabeler:
        if not (labeler := await self.authenticate_labeler(request, token)).has_owner_access:
            raise ForbiddenError("this request requires the owner's link, from `freshrl invite --owner`")
        return labeler

    async def authenticate_signup_link(self, request: Request, token: str) -> SignupLink:
        link = await self._resolve_token(request, token, self._signup_link_cache, self._context.signup_links.find_link)
        self._rate_limiter.count_request("signup_link", link.token_hash)
        return link

    async def _resolve_token[T](
        self, request: HTTPConnection, token: str, cache: dict[str, T], lookup: Callable[[str], T | None]
    ) -> T:
        if await self.revocation_cache.is_revoked(token):
            raise HTTPException(401, "this link has been revoked", {"WWW-Authenticate": "Bearer"})
        if identity := cache.get(token):
            return identity
        client_address = request.client.host if request.client else ""
        self._rate_limiter.enforce_limit("unauthenticated", client_address)
        if not (identity := await run_in_threadpool(lookup, token)):
            self._rate_limiter.count_request("unauthenticated", client_address)
            raise HTTPException(401, "this link is not valid for this run", {"WWW-Authenticate": "Bearer"})
        if len(cache) >= MAX_CACHED_TOKENS:
            cache.clear()
        cache[token] = identity
        return identity


def get_authenticator(request: Request) -> Authenticator:
    authenticator: Authenticator = request.app.state.authenticator
    return authenticator


class _BearerDependency[T](HTTPBearer):
    """Parses the header and authenticates. It takes only the request, as `DirectRoute` requires."""

    def __init__(self, authenticate: Callable[[Authenticator, Request, str], Awaitable[T]]) -> None:
        super().__init__(scheme_name="HTTPBearer")
        self._authenticate = authenticate

    async def __call__(self, request: Request) -> T:  # type: ignore[override]
        bearer = cast(HTTPAuthorizationCredentials, await super().__call__(request))  # it raises if there is none
        return await self._authenticate(get_authenticator(request), request, bearer.credentials)


async def _get_context(request: Request) -> LabelingContext:
    context: LabelingContext = request.app.state.context
    return context


Bearer = Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]
require_owner = _BearerDependency(Authenticator.authenticate_owner)
CurrentLabeler = Annotated[AuthenticatedLabeler, Depends(_BearerDependency(Authenticator.authenticate_labeler))]
CurrentSignupLink = Annotated[SignupLink, Depends(_BearerDependency(Authenticator.authenticate_signup_link))]
Context = Annotated[LabelingContext, Depends(_get_context)]
