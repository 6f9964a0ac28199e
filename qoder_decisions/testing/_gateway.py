"""The emulator's gateway: it checks tokens, applies faults, and finds each request's route."""

import asyncio
import json
import math
from collections import defaultdict
from contextlib import suppress
from email.utils import formatdate

from .._http.endpoints import BASE_PATH
from ._decisions import Decisions, Scope
from ._faults import ON_THE_WIRE, Faults, Limits, Route
from ._messages import Delivery, Incoming, Json, Outgoing, Refusal, Reset, new_id, parse_json
from ._rules import check_id, read_query, read_session_query
from ._sessions import Sessions
from ._settings import Settings

_EXCHANGE_PATH = "/api/v1/serviceToken/exchange"
_DELIVERIES: dict[object, Delivery] = {"lose_reply": "lost", "cut_reply": "cut"}
_EVENT_FILTERS = {"type", "order", "include_tool_calls", "include_thinking"}


class Gateway:
    """Answers requests, with no socket.

    Attributes:
        tokens: Each token that was issued or has expired, with its owner and its expiry.
    """

    def __init__(
        self, settings: Settings, faults: Faults, decisions: Decisions, sessions: Sessions
    ) -> None:
        self.tokens: dict[str, tuple[str, float]] = {}
        self._settings, self._faults = settings, faults
        self._decisions, self._sessions = decisions, sessions
        self._scopes: defaultdict[str, Scope] = defaultdict(Scope)
        self._limits: defaultdict[str, Limits] = defaultdict(lambda: Limits(settings))

    async def respond(self, request: Incoming) -> Outgoing:
        settings, route = self._settings, _route_of(request)
        settings.creates += route == "create"
        fault = self._faults.on_arrival(route, request)
        kind = fault and fault.kind
        headers = {"Content-Type": "application/json", "X-Request-Id": new_id("req")}
        try:
            if kind == "disconnect":
                with suppress(TimeoutError, Refusal, Reset):
                    async with asyncio.timeout(0):
                        await self._route(request)
            if kind == "silence":
                await asyncio.Event().wait()
            if kind in ("lose_request", "disconnect"):
                raise Reset
            if fault and kind not in ON_THE_WIRE:
                raise fault.refusal()
            status, body = 200, await self._route(request)
            if kind == "error_after_success":
                raise Refusal(500, "Emulated failure after the work was done.")
        except Reset:
            return Outgoing(0, b"", {}, "lost")
        except Refusal as refusal:
            status, body = refusal.status, refusal.body(headers["X-Request-Id"])
            settings.refusals += status == 429
            if refusal.retry_after is not None:
                headers["Retry-After"] = f"{refusal.retry_after:g}"
        # An empty header stands for none, as the HTTP server would add one of its own.
        headers["Date"] = formatdate(settings._now(), usegmt=True) if settings.date_header else ""
        data = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        return Outgoing(status, data, headers, _DELIVERIES.get(kind, "whole"))

    async def _route(self, request: Incoming) -> Json:
        scheme, _, token = "".join(request.header("authorization")).partition(" ")
        owner, expiry = self.tokens.get(token, (token, math.inf))
        if scheme != "Bearer" or not token:
            raise Refusal(401, "The token is missing.", "TOKEN_INVALID")
        if self._settings._now() >= expiry:
            raise Refusal(401, "The token has expired.", "TOKEN_EXPIRE")
        if (request.method, request.path) == ("POST", _EXCHANGE_PATH):
            return self._exchange(token, request.body)
        scope, now = self._scopes[owner], self._settings._now()
        scope.expire(now, self._settings)
        limits = self._limits[owner if self._settings.limit_each_token else ""]
        if request.method == "GET" and not limits.admits_read(now):
            raise Refusal(429, "Too many reads.", retry_after=1)
        under_base = request.path.startswith(f"{BASE_PATH}/")
        match request.method, request.path.split("/")[4:] if under_base else None:
            case "POST", ["decisions"]:
                return await self._decisions.create(scope, limits, request)
            case "GET", ["decisions"]:
                return self._decisions.list(scope, read_query(request, {"session_id"}))
            case "GET", ["decisions", _] if request.query:
                raise Refusal(400, "This route takes no query parameters.")
            case "GET", ["decisions", decision_id] if check_id(decision_id) in scope.runs:
                return scope.runs[decision_id].record
            case "GET", ["sessions"]:
                return self._sessions.list(read_session_query(request))
            case "GET", ["sessions", session_id]:
                return self._sessions.find(session_id, may_be_archived=True).record
            case "POST", ["sessions", session_id, "events"]:
                return self._sessions.send_event(session_id, request.body)
            case "GET", ["sessions", session_id, "events"]:
                query = read_query(request, _EVENT_FILTERS)
                return self._sessions.find(session_id).list_events(query)
        raise Refusal(404, "Not found.")

    def _exchange(self, key: str, body: bytes) -> Json:
        match parse_json(body):
            case {
                "grant_type": "client_credentials",
                "audience": "qoder",
                "scope": str(),
                "ttl_seconds": int(ttl),
            } if 1 <= ttl <= 43200:
                self._settings.exchanges += 1
                token = new_id("sat")
                self.tokens[token] = key, self._settings._now() + ttl
                return {"access_token": token, "token_type": "Bearer", "expires_in": ttl}
        raise Refusal(400, "The grant is invalid.")


def _route_of(request: Incoming) -> Route:
    if request.path == _EXCHANGE_PATH:
        return "exchange"
    return "create" if request.path.endswith("/decisions") and request.method == "POST" else "read"
