"""Turns a request into a caller with a role. A route reaches the database only through its caller."""

import hmac
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from sqlalchemy import Connection

from coordinator.access import audit
from coordinator.access.credentials import Principal, identify
from coordinator.access.throttle import LoginThrottle
from coordinator.config import CoordinatorConfig
from coordinator.monitoring.service_status import ServiceStatus
from coordinator.store.database import Database
from coordinator.store.tables.access import CredentialKind, Role

if TYPE_CHECKING:
    from coordinator.access.provider import Provider

SESSION_COOKIE = "meterwatch_session"

_bearer = HTTPBearer(auto_error=False, description="An API token, from the dashboard or the command line")


@dataclass(frozen=True)
class Backend:
    database: Database
    config: CoordinatorConfig
    stopping: threading.Event
    status: ServiceStatus
    throttle: LoginThrottle = field(default_factory=LoginThrottle)

    @cached_property
    def provider(self) -> "Provider":
        from coordinator.access.provider import Provider  # here, as its libraries would slow every command

        if self.config.console.oidc is None:
            raise HTTPException(404, "no identity provider is set up")
        return Provider(self.config.console.oidc)


@dataclass(frozen=True)
class Caller:
    user: Principal
    address: str
    backend: Backend
    secret: str = field(repr=False)

    def require_session(self) -> None:
        """For what hands out or widens access: a token that could do so would outlive its own revocation."""
        if self.user.kind != "session":
            raise HTTPException(403, "a token cannot give access: use the dashboard or the command line")

    def read(self) -> AbstractContextManager[Connection]:
        return self.backend.database.read()

    @contextmanager
    def change(self, action: str, **details: object) -> Iterator[tuple[Connection, dict[str, object]]]:
        """A transaction that ends with its audit entry, to whose details the block may add."""
        with self.backend.database.write() as connection:
            yield connection, details
            audit.record(connection, self.user.name, self.address, action, via=self.user.via, **details)


def backend_of(request: Request) -> Backend:
    return request.app.state.backend


def address_of(request: Request) -> str:
    return request.client.host if request.client else ""


@dataclass(frozen=True)
class Requires:
    role: Role
    session_only: bool = False

    def __call__(
        self, request: Request, token: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
    ) -> Caller:
        backend = backend_of(request)
        kind: CredentialKind = "token" if token else "session"
        secret = token.credentials if token else request.cookies.get(SESSION_COOKIE, "")
        with backend.database.read() as connection:
            user = identify(connection, kind, secret)
        if user is None:
            raise HTTPException(401, "sign in, or send a valid API token", {"WWW-Authenticate": "Bearer"})
        if kind == "session" and request.method not in ("GET", "HEAD"):
            proof = request.headers.get("X-CSRF-Token", "")
            if not hmac.compare_digest(proof.encode(), user.csrf_token.encode()):
                raise HTTPException(403, "the CSRF token is missing or stale: reload the page")
        if not user.may(self.role):
            raise HTTPException(403, f"this needs the {self.role} role, and yours is {user.role}")
        caller = Caller(user, address_of(request), backend, secret)
        if self.session_only:
            caller.require_session()
        return caller


Viewer = Annotated[Caller, Depends(Requires("viewer"))]
Analyst = Annotated[Caller, Depends(Requires("analyst"))]
Admin = Annotated[Caller, Depends(Requires("admin"))]
SignedInViewer = Annotated[Caller, Depends(Requires("viewer", session_only=True))]
SignedInAdmin = Annotated[Caller, Depends(Requires("admin", session_only=True))]
