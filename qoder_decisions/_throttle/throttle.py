"""When the next POST may go out. This is pure logic: the caller supplies the time.

The service's limits are unknown, so three controls find them:

- a rate (`Pace`), for token buckets and fixed gaps;
- a cap on requests in flight (`Cap`);
- a pause, in which only probes go out, for per-minute windows and outages.

Bulk items always obey them. Plain calls are free until refusals come close together.
"""

import math
import statistics
from collections import deque
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import islice, takewhile

from attrs import define

from .._retry import RetryPolicy, longest_wait
from .pace import Cap, Pace
from .ticket import Signal, Ticket

_LOG_LENGTH = 2048
_RECENT_EVALUATIONS = 64
_CAP_EVIDENCE = 256  # Requests.

_IN_A_ROW_TO_PAUSE = 3
_MOST_FAILURES_TO_PAUSE = 48
_PLAIN_PROBE_GAP = 1.0
_FEW_ANSWERS = 5
_BRIEF = 1.0  # After a shorter pause, the cuts so far will do.
_LONGEST_WINDOW = 75.0  # A longer pause was an outage, and says nothing of the limit.

_PLAIN_LEAD = 0.6  # How far plain calls may run ahead of the pace, in seconds.
_LEAD_BESIDE_BULK = 2.0

# Each refusal adds 1 to the score of its kind, which fades with every request that is sent.
_FADING = 0.9
# Two 429s close together show a limit. It takes about eight 503s or resets.
_SHOWS_A_LIMIT = {Signal.LIMITED: 1.8, Signal.REFUSED: 5.5}
_CROWDED = {Signal.LIMITED: 2.2, Signal.REFUSED: 5.5}

_FORGET_AFTER = 90.0


@define
class Pause:
    """A time in which only probes go out.

    Attributes:
        first: The first of the requests that went wrong.
        last_probe: When the latest probe went out, or the pause began.
        not_before: When the latest `Retry-After` ends.
        is_limit: Whether it is taken for a limit, such as a per-minute one, and not an outage.
        probes: How many probes have gone out.
        plain_reasons: The signals so far that concern plain calls too. A job's 429s do not.
    """

    first: Ticket
    last_probe: float
    not_before: float
    is_limit: bool
    probes: int = 0
    plain_reasons: int = 0


class Throttle:
    """The flow control of one credential. Times are in seconds, on any steady clock.

    Attributes:
        in_flight: How many POSTs are under way.
        pause: The current pause, if there is one.
        last_success: When a POST was last answered.
        trouble_since: When the first POST to go wrong since then was sent.
        is_crowded: Whether refusals have come so close together that they show a limit.
    """

    def __init__(self, now: float) -> None:
        self.in_flight = 0
        self.last_success = -math.inf
        self._log: deque[Ticket] = deque(maxlen=_LOG_LENGTH)
        self._count = 0
        self._durations: deque[float] = deque(maxlen=_RECENT_EVALUATIONS)
        self._forget(now)

    def _forget(self, now: float) -> None:
        """Start afresh, knowing no limit."""
        self.pause: Pause | None = None
        self.trouble_since: float | None = None
        self.is_crowded = False
        self._pace, self._cap = Pace(), Cap()
        self._needed_at = now  # When a limit last showed, or held a request back.
        self._scores: dict[Signal, tuple[float, int]] = {}  # Each with its last request's number.
        self._limit_signals: set[Signal | None] = (
            set()
        )  # The kinds of refusal that have shown a limit.
        self._news_from = self._count  # Earlier requests were sent before the last reaction.
        self._measure_from = (self._count, now)
        self._has_resumed, self._resumed_at = False, now
        self._answered = 0  # Since sending last resumed.
        self._pace_before_trouble = Pace()
        self._signals_before_trouble: set[Signal | None] = set()
        self._failures_to_pause = _IN_A_ROW_TO_PAUSE

    @property
    def holds_plain_calls(self) -> bool:
        """Whether a plain call may have to wait. Until it does, asking costs next to nothing."""
        return self.is_crowded or self.pause is not None or self._cap.limit < math.inf

    @property
    def slowest(self) -> float:
        """The seconds that the slowest recent evaluation took."""
        return max(self._durations, default=0.0)

    @property
    def usual(self) -> float:
        """The seconds that a recent evaluation took, as a median."""
        return statistics.median(self._durations or [0.0])

    def is_stale(self, now: float) -> bool:
        """Whether what was learnt has not been of use for so long that it may be wrong."""
        if self.pause:
            return now - max(self.pause.not_before, self.pause.last_probe) > _FORGET_AFTER
        return now - self._needed_at > _FORGET_AFTER

    def retry_after(self, now: float, *, is_bulk: bool) -> float:
        """The seconds that remain of a `Retry-After` that holds this kind of request back."""
        pause = self._pause_for(is_bulk)
        return max(pause.not_before - now, 0) if pause else 0

    def next_turn(self, policy: RetryPolicy, *, is_bulk: bool, bulk_waits: bool = False) -> float:
        """When a request may be sent. `math.inf` means: not until another one ends."""
        if pause := self._pause_for(is_bulk):
            return max(pause.last_probe + self._probe_gap(pause, policy, is_bulk), pause.not_before)
        if self.in_flight >= self._cap.limit:
            return math.inf
        if is_bulk:
            return self._pace.next_send
        if not self.is_crowded:
            return -math.inf
        return self._pace.next_send - (_LEAD_BESIDE_BULK if bulk_waits else _PLAIN_LEAD)

    def send(self, now: float, *, is_bulk: bool) -> Ticket:
        """Note that a request goes out now."""
        if is_bulk or self._pace.is_measured or self.holds_plain_calls:
            self._use_allowance(now, is_bulk)
        ticket = Ticket(self._count, now, self.in_flight, self._pace.rate, is_bulk)
        self._log.append(ticket)
        self._count += 1
        self.in_flight += 1
        return ticket

    def release(self) -> None:
        """Note that a request is no longer in flight. What it showed may be known only later."""
        self.in_flight -= 1

    def learn(self, ticket: Ticket, signal: Signal, now: float, retry_after: float = 0) -> None:
        """Take in what a request showed."""
        ticket.signal = signal
        if signal is Signal.WORKING:
            self._learn_success(ticket, now)
        elif signal is not Signal.NOTHING:
            self._learn_trouble(ticket, now, retry_after)

    def _pause_for(self, is_bulk: bool) -> Pause | None:
        if self.pause and (is_bulk or self.pause.plain_reasons >= _IN_A_ROW_TO_PAUSE):
            return self.pause
        return None

    def _probe_gap(self, pause: Pause, policy: RetryPolicy, is_bulk: bool) -> float:
        gap = longest_wait(policy, pause.probes)
        if not is_bulk:
            return min(gap, _PLAIN_PROBE_GAP)
        if pause.is_limit:  # A window's allowance is still there if we come late.
            return min(max(2 * gap, 1 / self._pace.rate), 2 * policy.max_wait)
        return min(gap, policy.max_wait / 2)

    def _use_allowance(self, now: float, is_bulk: bool) -> None:
        if self.is_stale(now):
            self._forget(now)
        if pause := self._pause_for(is_bulk):
            pause.last_probe = now
            pause.probes += 1
            return
        self._cap.sent(self.in_flight)
        was_held = self._pace.sent(now)
        if not is_bulk:
            self._pace.next_send = min(self._pace.next_send, now + 2 * _LEAD_BESIDE_BULK)
        if was_held or self.in_flight + 1 >= self._cap.limit:
            self._needed_at = now

    def _learn_success(self, ticket: Ticket, now: float) -> None:
        self.last_success = now
        self._durations.append(now - ticket.sent_at)
        self._answered += 1
        if self.pause is None:
            self.trouble_since = None
        elif ticket.number > self.pause.first.number:
            self._resume(self.pause, ticket, now)

    def _learn_trouble(self, ticket: Ticket, now: float, retry_after: float) -> None:
        if self.is_stale(now):
            self._forget(now)
        self._needed_at = now
        if self.trouble_since is None:
            self.trouble_since = max(ticket.sent_at, self.last_success)
        ticket.is_news = ticket.number >= self._news_from
        if self.pause:
            self.pause.not_before = max(self.pause.not_before, now + retry_after)
            self.pause.plain_reasons += _concerns_plain_calls(ticket)
            return
        if ticket.was_refused:
            self._add_to_score(ticket)
        if ticket.is_news:
            self._react(ticket, now, retry_after)

    def _react(self, ticket: Ticket, now: float, retry_after: float) -> None:
        """Pause, set the cap or cut the rate, whichever fits what went wrong."""
        whole_streak = self._streak_around(ticket)
        streak = [other for other in whole_streak if other.is_news]
        if len(whole_streak) == 1:
            self._pace_before_trouble = copy(self._pace)
            self._signals_before_trouble = set(self._limit_signals)
        if not ticket.was_refused:
            if len(streak) >= self._failures_to_pause:
                self._start_pause(streak, ticket, now, retry_after)
        elif len(streak) >= self._refusals_to_pause(ticket):
            self._start_pause(streak, ticket, now, retry_after)
        elif ticket.signal not in self._limit_signals:
            return  # A stray 429 can be random, and a stray 503 or reset a fault.
        elif self._cap.explains(ticket, list(islice(self._before(ticket), _CAP_EVIDENCE))):
            self._news_from = self._count
        elif not self._pace.takes_for_noise():
            self._slow_down(ticket, now, retry_after)

    def _refusals_to_pause(self, ticket: Ticket) -> int:
        """Until the rate has been fitted to this kind of refusal, a few in a row mean little."""
        if self._pace.is_measured and ticket.signal in self._limit_signals:
            return _IN_A_ROW_TO_PAUSE
        return 2 * _IN_A_ROW_TO_PAUSE

    def _start_pause(
        self, streak: list[Ticket], last: Ticket, now: float, retry_after: float
    ) -> None:
        # 503s look like an outage the first time. If they come again soon, they are a limit.
        came_again = self._has_resumed and now - self._resumed_at < _LONGEST_WINDOW
        is_limit = last.signal is Signal.LIMITED or (last.was_refused and came_again)
        reasons = sum(map(_concerns_plain_calls, streak))
        self.pause = Pause(streak[0], now, now + retry_after, is_limit, plain_reasons=reasons)

    def _add_to_score(self, ticket: Ticket) -> None:
        assert ticket.signal
        score, number = self._scores.get(ticket.signal, (0.0, 0))
        score = score * _FADING ** abs(ticket.number - number) + 1
        self._scores[ticket.signal] = score, ticket.number
        self.is_crowded |= score >= _CROWDED[ticket.signal]
        if score >= _SHOWS_A_LIMIT[ticket.signal]:
            self._limit_signals.add(ticket.signal)

    def _slow_down(self, ticket: Ticket, now: float, retry_after: float) -> None:
        first_number, since = self._measure_from
        earlier = list(takewhile(lambda other: other.number >= first_number, self._before(ticket)))
        if earlier and earlier[-1].number > first_number:  # The log does not reach that far back.
            since = earlier[-1].sent_at
        admitted = [other.sent_at for other in earlier if not other.was_refused]
        self._pace.slow_down(ticket, admitted, since, retry_after)
        self._pace.next_send = now + 1 / self._pace.rate
        if not ticket.is_bulk:  # The service has nothing saved up for them to run ahead on.
            self._pace.next_send += _PLAIN_LEAD
        self._news_from = self._count
        self._measure_from = (ticket.number, ticket.sent_at)

    def _resume(self, pause: Pause, probe: Ticket, now: float) -> None:
        length = probe.sent_at - pause.first.sent_at
        if pause.first.was_refused and length < _BRIEF:
            # If the very first requests were refused, there is no rate to measure.
            can_measure = self._answered > 1 and pause.first.number > 0
            if can_measure and pause.first.signal not in self._limit_signals:
                self._limit_signals.add(pause.first.signal)
                self._slow_down(pause.first, now, 0)
        elif pause.is_limit and length < _LONGEST_WINDOW and self._has_seen_a_cycle():
            cycle = min(probe.sent_at - self._resumed_at, _LONGEST_WINDOW)
            self._limit_signals.add(pause.first.signal)
            self._pace.restart(self._average_rate(probe, length), self._answered, cycle / 3)
        else:
            self._pace, self._cap = self._pace_before_trouble, Cap()
            self.is_crowded &= self._pace.is_measured
            self._limit_signals = self._signals_before_trouble
            self._scores.clear()
        if pause.first.signal is Signal.FAILED:
            # Bad items can fail in a row too. Each such pause makes the next one harder to start.
            self._failures_to_pause = min(2 * self._failures_to_pause, _MOST_FAILURES_TO_PAUSE)
        self._pace.next_send = max(now, probe.sent_at + 1 / self._pace.rate)
        self.pause = self.trouble_since = None
        self._has_resumed, self._resumed_at, self._answered = True, probe.sent_at, 1
        self._news_from = self._count
        self._measure_from = (probe.number, probe.sent_at)

    def _has_seen_a_cycle(self) -> bool:
        """If we began in a window that others had used up, its few answers say nothing."""
        return self._has_resumed or self._answered > _FEW_ANSWERS

    def _average_rate(self, probe: Ticket, pause_length: float) -> float:
        """What was admitted in a second, with the pause that it led to."""
        whole_cycle = max(self._answered - 1, 1) / (probe.sent_at - self._resumed_at)
        # The cycle may have begun with hours of quiet, so its end is measured too.
        since = max(probe.sent_at - 4 * pause_length, self._resumed_at)
        lately = list(takewhile(lambda ticket: ticket.sent_at >= since, self._before(probe)))
        admitted = sum(not ticket.was_refused for ticket in lately)
        if not admitted:
            return whole_cycle
        return max(whole_cycle, admitted / (probe.sent_at - lately[-1].sent_at))

    def _before(self, ticket: Ticket) -> Iterator[Ticket]:
        """The requests that were sent before this one, newest first."""
        return islice(reversed(self._log), self._count - ticket.number, None)

    def _streak_around(self, ticket: Ticket) -> list[Ticket]:
        """This request and its neighbours that went wrong too, in the order of sending."""
        later = list(islice(reversed(self._log), self._count - ticket.number - 1))
        before = _went_wrong_in_a_row(self._before(ticket))
        return [*reversed(before), ticket, *_went_wrong_in_a_row(reversed(later))]


def _went_wrong_in_a_row(tickets: Iterable[Ticket]) -> list[Ticket]:
    telling = (ticket for ticket in tickets if ticket.signal is not Signal.NOTHING)
    return list(takewhile(lambda ticket: ticket.went_wrong, telling))


def _concerns_plain_calls(ticket: Ticket) -> bool:
    return not (ticket.is_bulk and ticket.signal is Signal.LIMITED)
