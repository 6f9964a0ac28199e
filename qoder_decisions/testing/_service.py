"""The emulated service: its routes, records, keys and limits."""

import asyncio
import json
import logging
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from email.utils import formatdate
from hashlib import sha256

from attrs import define, field

from .._http.endpoints import BASE_PATH
from ._faults import ON_THE_WIRE, Fault, Faults, Route
from ._judge import Script, answer
from ._listing import SESSION_FILTERS, events_of, page, select_sessions
from ._messages import Incoming, Json, Outgoing, Refusal, timestamp
from ._rules import read_create, read_key, read_query

_EXCHANGE_PATH = "/api/v1/serviceToken/exchange"


@define
class _Run:
    digest: bytes
    record: Json
    failure: Fault | None = None


@define
class _Scope:
    """What one token can see."""

    records: dict[str, Json] = field(factory=dict)
    keys: dict[str, _Run] = field(factory=dict)


@define(kw_only=True, slots=False, eq=False, repr=False)
class Service:
    """The emulator less its socket. `Emulator` documents the settings."""

    answers: Script = field(factory=dict)
    latency: float | Callable[[], float] = 0
    rate_limit: float | None = None
    quota: int | None = None
    context_limit: int = 120_000
    store_refusals: bool = False
    cancel_on_disconnect: bool = False
    strict_sessions: bool = False
    fault_rates: Mapping[str | int, float] = field(factory=dict)
    seed: int = 0
    clock: Callable[[], float] = time.time

    def __attrs_post_init__(self) -> None:
        self.creates = self.refusals = self.evaluations = self.exchanges = 0
        self.completed: list[Json] = []
        for kind in self.fault_rates:
            Fault(kind)
        self._faults = Faults(self.seed)
        self._scopes: defaultdict[str, _Scope] = defaultdict(_Scope)
        self._tokens: dict[str, tuple[str, float]] = {}  # Each with its scope and expiry.
        self._sessions: dict[str, tuple[Json, list[str]]] = {}
        self._offset = self._debt = self._debt_at = 0.0

    def inject(
        self,
        fault: str | int,
        *,
        times: float = 1,
        on: Route = "create",
        stored: bool = True,
        named: bool = True,
        retry_after: float | None = None,
    ) -> None:
        """Queue a fault for the next `times` requests, which may be `math.inf`.

        An error code fails an evaluation, `stored` under its key and `named` in the
        reply. An HTTP status is a bare refusal. The others are `lose_request`,
        `disconnect` (in mid-evaluation), `lose_reply`, `cut_reply` and `error_after_success`.
        """
        if times > 0:
            self._faults.scripts[on].append(Fault(fault, times, stored, named, retry_after))

    def clear_faults(self) -> None:
        """End all faults, queued and random."""
        self.fault_rates = {}
        for script in self._faults.scripts.values():
            script.clear()

    def advance(self, seconds: float) -> None:
        """Move the service's clock on, so that failures age and tokens expire."""
        self._offset += seconds

    def expire_token(self, token: str | None = None) -> None:
        """Refuse this token from now on, or every token that the exchange has issued."""
        for expired in list(self._tokens) if token is None else [token]:
            self._tokens[expired] = "", -math.inf

    def add_session(
        self,
        session_id: str,
        messages: Sequence[str] = ("Hello.",),
        *,
        status: str = "idle",
        identity_id: str = "idn_emulated",
        template: str = "default",
        source_type: str = "api",
        title: str = "",
        updated_at: datetime | None = None,
        archived: bool = False,
    ) -> None:
        """Add a Session, or change one. Its template's id is `tmpl_` and the name."""
        now = timestamp(updated_at.timestamp() if updated_at else self._now())
        earlier, _ = self._sessions.get(session_id, ({"created_at": now}, []))
        session = {
            "id": session_id,
            "type": "session",
            "identity_id": identity_id,
            "template": {"id": f"tmpl_{template}", "type": "template", "name": template},
            "source_type": source_type,
            "status": status,
            "title": title,
            "metadata": {},
            "config": {"environment_variables": {"API_KEY": "emulated-secret"}},
            "created_at": earlier["created_at"],
            "updated_at": now,
            "archived_at": now if archived else None,
        }
        self._sessions[session_id] = session, list(messages)

    async def _respond(self, request: Incoming) -> Outgoing:
        route: Route = "create" if request.method == "POST" else "read"
        route = "exchange" if request.path == _EXCHANGE_PATH else route
        self.creates += route == "create"
        fault = self._faults.draw(route, self.fault_rates, stored=False)
        kind = fault and fault.kind
        headers = {"Content-Type": "application/json", "X-Request-Id": _new_id("req")}
        try:
            if kind == "disconnect":
                with suppress(TimeoutError, Refusal):
                    async with asyncio.timeout(0):
                        await self._route(request)
            if kind in ("lose_request", "disconnect"):
                return Outgoing(0, b"", {}, "lost")
            if fault and kind not in ON_THE_WIRE:
                raise fault.refusal()
            status, body = 200, await self._route(request)
            if kind == "error_after_success":
                raise Refusal(500, "Emulated failure after the work was done.")
        except Refusal as refusal:
            status, body = refusal.status, refusal.body(headers["X-Request-Id"])
            self.refusals += status == 429
            if refusal.retry_after is not None:
                headers["Retry-After"] = f"{refusal.retry_after:g}"
        headers["Date"] = formatdate(self._now(), usegmt=True)
        data = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        if kind == "lose_reply":
            return Outgoing(status, data, headers, "lost")
        return Outgoing(status, data, headers, "cut" if kind == "cut_reply" else "whole")

    async def _route(self, request: Incoming) -> Json:
        scheme, _, token = "".join(request.header("authorization")).partition(" ")
        owner, expiry = self._tokens.get(token, (token, math.inf))
        if scheme != "Bearer" or not token:
            raise Refusal(401, "The token is missing.", "TOKEN_INVALID")
        if self._now() >= expiry:
            raise Refusal(401, "The token has expired.", "TOKEN_EXPIRE")
        if (request.method, request.path) == ("POST", _EXCHANGE_PATH):
            return self._exchange(token, request.body)
        scope = self._scopes[owner]
        under_base = request.path.startswith(f"{BASE_PATH}/")
        match request.method, request.path.split("/")[4:] if under_base else None:
            case "POST", ["decisions"]:
                return await self._create(scope, request)
            case "GET", ["decisions"]:
                return self._list(scope, read_query(request, {"session_id"}))
            case "GET", ["decisions", _] if request.query:
                raise Refusal(400, "This route takes no query parameters.")
            case "GET", ["decisions", decision_id] if decision_id in scope.records:
                return scope.records[decision_id]
            case "GET", ["sessions"]:
                query = read_query(request, SESSION_FILTERS)
                return page(select_sessions((s for s, _ in self._sessions.values()), query), query)
            case "GET", ["sessions", session_id, "events"]:
                query = read_query(
                    request, {"type", "order", "include_tool_calls", "include_thinking"}
                )
                return page(events_of(session_id, self._messages(session_id), query), query)
        raise Refusal(404, "Not found.")

    async def _create(self, scope: _Scope, request: Incoming) -> Json:
        key, body = read_key(request), read_create(request)
        digest = sha256(request.body).digest()
        if key in scope.keys:
            return _outcome(scope.keys[key], digest)
        session_id = body.get("session_id")
        context = body.get("state") or {"messages": self._messages(session_id or "")}
        refusal = self._admit()
        if refusal and not self.store_refusals:
            raise refusal.refusal()
        run = _Run(digest, self._new_record(body))
        scope.records[run.record["id"]] = run.record
        if key is not None:
            scope.keys[key] = run
        if refusal:
            self._end(run, refusal)
        else:
            await self._evaluate(run, body, context, len(request.body))
        return _outcome(run, digest)

    def _admit(self) -> Fault | None:
        """Apply the quota, and the rate limit: a token bucket with one second's burst."""
        if self.quota is not None and self.quota <= 0:
            return Fault("decision_quota_exhausted")
        if self.rate_limit is not None:
            now, burst = self._now(), max(self.rate_limit, 1)
            repaid = (now - self._debt_at) * self.rate_limit
            self._debt, self._debt_at = min(max(self._debt - repaid, 0), burst), now
            if self._debt + 1 > burst:
                return Fault("decision_rate_limited", retry_after=1)
            self._debt += 1
        if self.quota is not None:
            self.quota -= 1
        return None

    async def _evaluate(self, run: _Run, body: Json, context: Json, size: int) -> None:
        self.evaluations += 1
        failure = self._faults.draw("create", self.fault_rates, stored=True)
        if size > self.context_limit:
            failure = Fault("decision_context_too_large")
        elif "session_id" in body and not context["messages"]:
            failure = Fault("decision_context_unavailable")
        done = asyncio.Event()

        def finish() -> None:
            self._end(run, failure or self._answer(run, body, context))
            done.set()

        latency = self.latency() if callable(self.latency) else self.latency
        timer = asyncio.get_running_loop().call_later(latency, finish)
        try:
            await done.wait()
        finally:
            if self.cancel_on_disconnect and not done.is_set():
                timer.cancel()
                self._end(run, Fault("decision_cancelled"))

    def _answer(self, run: _Run, body: Json, context: Json) -> Fault | None:
        try:
            run.record["answers"] = [answer(q, context, self.answers) for q in body["questions"]]
        except Exception:
            logging.getLogger(__package__).exception("The emulator's answers raised")
            return Fault("decision_invalid_upstream_response")
        if count := len(context["messages"]) if "session_id" in body else 0:
            run.record["context"] |= {
                "anchor_event_id": f"evt_{count}",
                "first_event_id": "evt_1",
                "last_event_id": f"evt_{count}",
                "included_segment_count": count,
                "included_event_count": count,
            }
        self.completed.append(body)
        return None

    def _new_record(self, body: Json) -> Json:
        return {
            "id": _new_id("dec"),
            "session_id": body.get("session_id"),
            "source": "api",
            "status": "running",
            "questions": body["questions"],
            "answers": [],
            "context": {"mode": "state" if "state" in body else "session"},
            "error": None,
            "created_at": timestamp(self._now()),
            "completed_at": None,
            "emulated": True,
        }

    def _end(self, run: _Run, failure: Fault | None) -> None:
        run.failure = failure
        run.record["status"] = "failed" if failure else "completed"
        run.record["completed_at"] = timestamp(self._now())
        if failure:
            run.record["error"] = {"code": failure.kind, "message": failure.refusal().message}

    def _list(self, scope: _Scope, query: dict[str, str]) -> Json:
        records = list(reversed(scope.records.values()))
        if session_id := query.get("session_id"):
            self._messages(session_id)
            records = [record for record in records if record["session_id"] == session_id]
        return page(records, query)

    def _messages(self, session_id: str) -> list[str]:
        if session_id not in self._sessions and not self.strict_sessions:
            return [session_id]
        session, messages = self._sessions.get(session_id, (None, []))
        if session is None or session["archived_at"]:
            raise Refusal(404, "The Session does not exist, or is archived.")
        return messages

    def _exchange(self, key: str, body: bytes) -> Json:
        try:
            grant = json.loads(body)
        except ValueError:
            grant = None
        match grant:
            case {
                "grant_type": "client_credentials",
                "audience": "qoder",
                "scope": str(),
                "ttl_seconds": int(ttl),
            } if 1 <= ttl <= 43200:
                self.exchanges += 1
                token = _new_id("sat")
                self._tokens[token] = key, self._now() + ttl
                return {"access_token": token, "token_type": "Bearer", "expires_in": ttl}
        raise Refusal(400, "The grant is invalid.")

    def _now(self) -> float:
        return self.clock() + self._offset


def _outcome(run: _Run, digest: bytes) -> Json:
    decision_id = run.record["id"]
    if digest != run.digest:
        raise Refusal(409, "The key was used with another body.", "idempotency_key_reused")
    if run.record["status"] == "running":
        raise Refusal(409, "Still running.", "decision_in_progress", decision_id=decision_id)
    if run.failure:
        raise run.failure.refusal(decision_id)
    return run.record


def _new_id(prefix: str) -> str:
    return f"{prefix}_{os.urandom(8).hex()}"
