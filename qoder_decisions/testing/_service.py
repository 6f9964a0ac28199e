"""The emulated service: its routes, records, keys and limits."""

import asyncio
import json
import logging
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from email.utils import formatdate
from hashlib import sha256

from attrs import define

from .._http.endpoints import BASE_PATH
from ._faults import ON_THE_WIRE, Fault, Faults, Limits, Route
from ._judge import answer, script_name
from ._messages import Incoming, Json, Outgoing, Refusal, page, select_sessions, timestamp
from ._records import Scope, StoredRun, new_id, outcome_of
from ._rules import check_id, read_create, read_key, read_query, read_session_query
from ._sessions import StoredSession, read_sent_event
from ._settings import Settings

_EXCHANGE_PATH = "/api/v1/serviceToken/exchange"

_log = logging.getLogger(__package__)


class _Reset(Exception):
    """The gateway drops the connection instead of replying."""


@define(kw_only=True, slots=False, eq=False, repr=False)
class Service(Settings):
    """The emulator without its socket."""

    def __attrs_post_init__(self) -> None:
        self.creates = self.refusals = self.evaluations = self.exchanges = 0
        self.completed: list[Json] = []
        for kind in self.fault_rates:
            Fault(kind)
        self._faults = Faults(self.seed)
        self._scopes: defaultdict[str, Scope] = defaultdict(Scope)
        self._tokens: dict[str, tuple[str, float]] = {}  # Each with its scope and expiry.
        self._sessions: dict[str, StoredSession] = {}
        self._offset = 0.0
        self._limits: defaultdict[str, Limits] = defaultdict(lambda: Limits(self))
        self._unused_answers: set[str] = set()
        self._asked: set[str] = set()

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
        """Queue a fault for the next requests.

        Args:
            fault: An error code, which fails an evaluation. Or an HTTP status, which is a
                bare refusal. Or "lose_request", "silence", "disconnect" (during the
                evaluation), "lose_reply", "cut_reply" or "error_after_success".
            times: For how many requests. It may be `math.inf`.
            on: Which requests: "create", "read" or "exchange".
            stored: Whether a failed evaluation is stored under its key.
            named: Whether the reply has that record's `decision_id`.
            retry_after: The seconds for a `Retry-After` header.
        """
        if times > 0:
            self._faults.scripts[on].append(Fault(fault, times, stored, named, retry_after))

    def clear_faults(self) -> None:
        """End all faults: queued, random and chosen."""
        self.fault_rates, self.fault_for, self.flapping = {}, None, None
        for script in self._faults.scripts.values():
            script.clear()

    def advance(self, seconds: float) -> None:
        """Move the service's clock on, so that records age and tokens expire.

        Args:
            seconds: By how much.
        """
        self._offset += seconds

    def expire_token(self, token: str | None = None) -> None:
        """Refuse a token from now on.

        Args:
            token: The token. By default, every token that the exchange has issued.
        """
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
        template_version: int | None = None,
        model: str | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> None:
        """Add a Session, or change one.

        Args:
            session_id: Its id.
            messages: What was said. The user and the agent take turns, the user first.
            status: Such as "idle" or "running".
            identity_id: The identity that it belongs to.
            template: Its template's name. The template's id is `tmpl_` and the name.
            source_type: What started it.
            title: Its title.
            updated_at: When it last changed. By default, now.
            archived: Whether it is archived, so that it cannot be judged.
            template_version: Its template's version.
            model: The name of its template's model.
            metadata: Its metadata.
        """
        now = timestamp(updated_at.timestamp() if updated_at else self._now())
        stored = self._sessions.setdefault(session_id, StoredSession({"created_at": now}))
        stored.record = {
            "id": session_id,
            "type": "session",
            "identity_id": identity_id,
            "template": {
                "id": f"tmpl_{template}",
                "type": "template",
                "name": template,
                "version": template_version,
                "model": model,
            },
            "source_type": source_type,
            "status": status,
            "title": title,
            "metadata": dict(metadata or {}),
            "config": {"environment_variables": {"API_KEY": "emulated-secret"}},
            "created_at": stored.record["created_at"],
            "updated_at": now,
            "archived_at": now if archived else None,
        }
        stored.set_messages(messages)

    def start_turn(self, session_id: str, message: str | None = None) -> str:
        """Set a Session's agent to work, and return the id of the user's event.

        Args:
            session_id: A Session that was added.
            message: What the user says. With None, the user approves a tool instead.
        """
        stored = self._sessions[session_id]
        if message is None:
            event = stored.add_event("user.tool_confirmation")
        else:
            event = stored.add_message("user", message)
        self._set_status(stored, "running")
        return str(event["id"])

    def end_turn(
        self,
        session_id: str,
        reply: str | None = None,
        *,
        stop_reason: str = "end_turn",
        error: str | None = None,
    ) -> None:
        """Stop a Session's agent.

        Args:
            session_id: A Session that was added.
            reply: What the agent says first, if anything.
            stop_reason: Why it stops. With "requires_action", it waits for an approval.
            error: The message of an error that it meets first.
        """
        stored = self._sessions[session_id]
        if reply is not None:
            stored.add_message("agent", reply)
        if error is not None:
            stored.add_event("session.error", error={"type": "unknown_error", "message": error})
        self._set_status(stored, "idle", stop_reason={"type": stop_reason})

    def edit_session(
        self,
        session_id: str,
        *,
        title: str | None = None,
        metadata: Mapping[str, object] | None = None,
    ) -> None:
        """Change what the judge does not read. That moves the Session's `updated_at`.

        Args:
            session_id: A Session that was added.
            title: Its new title.
            metadata: Keys to add to its metadata, or to change.
        """
        stored = self._sessions[session_id]
        stored.record["metadata"] |= metadata or {}
        if title is not None:
            stored.record["title"] = title
        stored.record["updated_at"] = timestamp(self._now())
        stored.add_event("session.updated")

    def _set_status(self, stored: StoredSession, status: str, **fields: object) -> None:
        stored.record |= {"status": status, "updated_at": timestamp(self._now())}
        if self.status_events:
            stored.add_event(f"session.status_{status}", **fields)

    def _send_event(self, session_id: str, body: bytes) -> Json:
        stored = self._sessions[session_id] = self._session(session_id)
        event_id = self.start_turn(session_id, read_sent_event(body))
        asyncio.get_running_loop().call_later(
            self._draw_latency(), lambda: self.end_turn(session_id, self.agent(stored.messages))
        )
        return {"data": [event for event in stored.events if event["id"] == event_id]}

    def _draw_latency(self) -> float:
        return self.latency() if callable(self.latency) else self.latency

    async def _respond(self, request: Incoming) -> Outgoing:
        route = _route_of(request)
        self.creates += route == "create"
        fault = self._faults.draw(route, self.fault_rates, stored=False)
        if self.flapping and self._faults.is_down(self._now(), *self.flapping):
            fault = Fault(503)
        if route == "create" and self.fault_for:
            with suppress(Refusal):
                fault = fault or self._chosen_fault(read_create(request), stored=False)
        kind = fault and fault.kind
        headers = {"Content-Type": "application/json", "X-Request-Id": new_id("req")}
        try:
            if kind == "disconnect":
                with suppress(TimeoutError, Refusal, _Reset):
                    async with asyncio.timeout(0):
                        await self._route(request)
            if kind == "silence":
                await asyncio.Event().wait()
            if kind in ("lose_request", "disconnect"):
                raise _Reset
            if fault and kind not in ON_THE_WIRE:
                raise fault.refusal()
            status, body = 200, await self._route(request)
            if kind == "error_after_success":
                raise Refusal(500, "Emulated failure after the work was done.")
        except _Reset:
            return Outgoing(0, b"", {}, "lost")
        except Refusal as refusal:
            status, body = refusal.status, refusal.body(headers["X-Request-Id"])
            self.refusals += status == 429
            if refusal.retry_after is not None:
                headers["Retry-After"] = f"{refusal.retry_after:g}"
        # An empty header stands for none, as the HTTP server would add one of its own.
        headers["Date"] = formatdate(self._now(), usegmt=True) if self.date_header else ""
        data = json.dumps(body, ensure_ascii=False).encode(errors="replace")
        if kind == "lose_reply":
            return Outgoing(status, data, headers, "lost")
        if kind == "cut_reply":
            return Outgoing(status, data, headers, "cut")
        return Outgoing(status, data, headers, "whole")

    async def _route(self, request: Incoming) -> Json:
        scheme, _, token = "".join(request.header("authorization")).partition(" ")
        owner, expiry = self._tokens.get(token, (token, math.inf))
        if scheme != "Bearer" or not token:
            raise Refusal(401, "The token is missing.", "TOKEN_INVALID")
        if self._now() >= expiry:
            raise Refusal(401, "The token has expired.", "TOKEN_EXPIRE")
        if (request.method, request.path) == ("POST", _EXCHANGE_PATH):
            return self._exchange(token, request.body)
        scope, now = self._scopes[owner], self._now()
        scope.expire(
            now - (self.key_lifetime or math.inf), now - (self.record_lifetime or math.inf)
        )
        limits = self._limits[owner if self.limit_each_token else ""]
        if request.method == "GET" and not limits.admits_read(now):
            raise Refusal(429, "Too many reads.", retry_after=1)
        under_base = request.path.startswith(f"{BASE_PATH}/")
        match request.method, request.path.split("/")[4:] if under_base else None:
            case "POST", ["decisions"]:
                return await self._create(scope, limits, request)
            case "GET", ["decisions"]:
                return self._list(scope, read_query(request, {"session_id"}))
            case "GET", ["decisions", _] if request.query:
                raise Refusal(400, "This route takes no query parameters.")
            case "GET", ["decisions", decision_id] if check_id(decision_id) in scope.runs:
                return scope.runs[decision_id].record
            case "GET", ["sessions"]:
                query = read_session_query(request)
                return page(
                    select_sessions((s.record for s in self._sessions.values()), query), query
                )
            case "GET", ["sessions", session_id]:
                return self._session(session_id, may_be_archived=True).record
            case "POST", ["sessions", session_id, "events"]:
                return self._send_event(session_id, request.body)
            case "GET", ["sessions", session_id, "events"]:
                query = read_query(
                    request, {"type", "order", "include_tool_calls", "include_thinking"}
                )
                stored = self._session(session_id)
                return stored.list_events(query, obeys_filter=self.obeys_event_filter)
        raise Refusal(404, "Not found.")

    async def _create(self, scope: Scope, limits: Limits, request: Incoming) -> Json:
        key, body = read_key(request), read_create(request)
        digest = sha256(request.body).digest()
        if key in scope.keys:
            return outcome_of(scope.keys[key], digest)
        session = self._session(body["session_id"]) if "session_id" in body else None
        context = {"messages": session.messages} if session else body["state"]
        refusal = self._admit(limits)
        is_limited = refusal is not None and refusal.kind == "decision_rate_limited"
        if is_limited and self.refuse_with != 429:
            await self._refuse_at_the_gateway()
        if refusal and not self.store_refusals:
            await asyncio.sleep(self.refusal_latency)
            raise refusal.refusal()
        run = StoredRun(digest, self._new_record(body), self._now())
        run.event_ids = session.judged_ids if session else []
        scope.runs[run.record["id"]] = run
        if key is not None:
            scope.keys[key] = run
        if refusal:
            self._end(run, refusal)
            await asyncio.sleep(self.refusal_latency)
        else:
            await self._evaluate(run, body, context, len(request.body), limits)
        return outcome_of(run, digest)

    def _admit(self, limits: Limits) -> Fault | None:
        """Apply the quota and the limits, and take from them if they let the request in."""
        if self.quota is not None and self.quota <= 0:
            return Fault("decision_quota_exhausted")
        wait = limits.seconds_to_wait(self._now())
        if wait is not None:
            retry_after = wait if self.retry_after == "auto" else self.retry_after
            return Fault("decision_rate_limited", retry_after=retry_after)
        limits.take()
        if self.quota is not None:
            self.quota -= 1
        return None

    async def _refuse_at_the_gateway(self) -> None:
        self.refusals += 1
        await asyncio.sleep(self.refusal_latency)
        if self.refuse_with == "reset":
            raise _Reset
        raise Refusal(503, "Service unavailable.")

    async def _evaluate(
        self, run: StoredRun, body: Json, context: Json, size: int, limits: Limits
    ) -> None:
        self.evaluations += 1
        limits.in_flight += 1
        self._asked.update(question["name"] for question in body["questions"] if "name" in question)
        if not callable(self.answers):
            instructions = {question["instructions"] for question in body["questions"]}
            self._unused_answers.update(set(map(script_name, self.answers)) - instructions)
        failure = self._faults.draw("create", self.fault_rates, stored=True)
        failure = failure or self._chosen_fault(body, stored=True)
        if size > self.context_limit:
            failure = Fault("decision_context_too_large")
        elif "session_id" in body and not run.event_ids:
            failure = Fault("decision_context_unavailable")
        wait = limits.join_queue(self._now())
        if wait > self.queue_timeout:
            wait, failure = self.queue_timeout, Fault("decision_timeout")
        done = asyncio.Event()

        def finish() -> None:
            limits.in_flight -= 1
            self._end(run, failure or self._answer(run, body, context))
            done.set()

        timer = asyncio.get_running_loop().call_later(wait + self._draw_latency(), finish)
        try:
            await done.wait()
        finally:
            if self.cancel_on_disconnect and not done.is_set():
                timer.cancel()
                limits.in_flight -= 1
                self._end(run, Fault("decision_cancelled"))

    def _chosen_fault(self, body: Json, *, stored: bool) -> Fault | None:
        """What `fault_for` gives: a stored fault as an evaluation starts, any other on arrival."""
        kind = self.fault_for and self.fault_for(body)
        if kind and Fault(kind).stored == stored:
            return Fault(kind)
        return None

    def _answer(self, run: StoredRun, body: Json, context: Json) -> Fault | None:
        try:
            run.record["answers"] = [answer(q, context, self.answers) for q in body["questions"]]
        except Exception as error:
            _log.exception("The emulator's answers raised")
            problem = f"The emulator's answers raised {type(error).__name__}: {error}."
            return Fault("decision_invalid_upstream_response", message=problem)
        if "session_id" in body:
            run.record["context"] |= {
                "anchor_event_id": run.event_ids[-1],
                "first_event_id": run.event_ids[0],
                "last_event_id": run.event_ids[-1],
                "included_segment_count": len(run.event_ids),
                "included_event_count": len(run.event_ids),
            }
        self.completed.append(body)
        return None

    def _new_record(self, body: Json) -> Json:
        return {
            "id": new_id("dec"),
            "session_id": body.get("session_id"),
            "source": "api",
            "status": "running",
            "questions": body["questions"],
            "answers": [],
            "context": {"mode": "state" if "state" in body else "session"},
            "error": None,
            "created_at": self._record_time(),
            "completed_at": None,
            "emulated": True,
        }

    def _end(self, run: StoredRun, failure: Fault | None) -> None:
        run.failure = failure
        run.record["status"] = "failed" if failure else "completed"
        run.record["completed_at"] = self._record_time()
        if failure:
            run.record["error"] = {"code": failure.kind, "message": failure.refusal().message}

    def _list(self, scope: Scope, query: dict[str, str]) -> Json:
        records = [run.record for run in reversed(scope.runs.values())]
        if session_id := query.get("session_id"):
            self._session(session_id)
            records = [record for record in records if record["session_id"] == session_id]
        return page(records, query)

    def _session(self, session_id: str, *, may_be_archived: bool = False) -> StoredSession:
        stored = self._sessions.get(session_id)
        if stored is None and not self.strict_sessions:
            self.add_session(session_id, [session_id])
            return self._sessions.pop(session_id)  # It is in no listing.
        if stored is None or (stored.record["archived_at"] and not may_be_archived):
            raise Refusal(404, "The Session does not exist, or is archived.")
        return stored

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
                token = new_id("sat")
                self._tokens[token] = key, self._now() + ttl
                return {"access_token": token, "token_type": "Bearer", "expires_in": ttl}
        raise Refusal(400, "The grant is invalid.")

    def _record_time(self) -> str:
        offset = self.clock_offset() if callable(self.clock_offset) else self.clock_offset
        seconds = self._now() + offset
        if self.whole_seconds:
            return timestamp(math.floor(seconds)).replace(".000000", "")
        return timestamp(seconds)

    def _warn_of_unused_answers(self) -> None:
        if unused := self._unused_answers - self._asked:
            names = ", ".join(map(repr, sorted(unused)))
            asked = ", ".join(map(repr, sorted(self._asked))) or "no named questions"
            _log.warning("The emulator has answers for %s, but was asked only %s.", names, asked)

    def _now(self) -> float:
        return self.clock() + self._offset


def _route_of(request: Incoming) -> Route:
    if request.path == _EXCHANGE_PATH:
        return "exchange"
    return "create" if request.path.endswith("/decisions") and request.method == "POST" else "read"
