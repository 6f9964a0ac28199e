"""The two limits that the throttle finds by itself: a rate, and a cap on requests in flight."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .ticket import Ticket

_FIRST_RATE = 10.0
_FIRST_STEP = 4.0  # Added to the rate by each send, until the limit is first met.
_MIN_RATE = 1 / 60
_TIMER_TOLERANCE = 0.01  # How far sends may catch up after a late timer, in seconds.
_BURST = 1.0  # The seconds' worth of requests that the service is assumed to save up.

_CUT = 0.05  # The share of the rate that a refusal takes, and that one cycle wins back.
_CYCLE = 70  # In sends.
_CYCLE_SECONDS = 3.0  # At high rates, a cycle takes this long instead.
_HEADROOM = 0.98  # The share of a measured limit at which sending starts again.

_PATIENCE = 1.5  # A search begins after so many cycles, or so many times what was measured on.
_STEEPEST_GROWTH = 0.05  # Of the rate, for one send.
_LARGEST_STEP = 0.7  # For one send, so that the rate at most doubles in a second.
_SEARCHED = 1.1  # A rate that has grown by more than this has been searching.
_SEARCHES_TO_DOUBT = 3
_FAR_OFF = 1.5  # A search that averages so many times its start began far too low.

_SPANS = 3  # Cuts are judged so many at a time.
_FEW = 10  # So few admitted in all of them show that the limit has fallen.

_CLEARLY_LESS = 0.93
_COLLAPSED = 0.7  # Of the proven rate.
_SPARSE = 13  # Admitted between two refusals.
_NOISE_MARGIN = 1.2  # So many times the random refusals that were seen are ignored.
_NOISE_FADING = 0.95  # With each cut.
_MOST_CREDIT = 3.0

_REFUSALS_TO_SET_CAP = 3
_NEAR = 0.9  # Of the cap.
_OFTEN, _SELDOM, _RARE = 0.3, 0.1, 0.04  # Shares of requests that are refused.
_SENDS_TO_RAISE_CAP = 60


class _Span(NamedTuple):
    """The time from one cut to the next."""

    admitted: int
    seconds: float

    @property
    def rate(self) -> float:
        return self.admitted / self.seconds


class Pace:
    """A send rate, per second.

    It grows exponentially until it meets the limit, and is then set to what the service
    admitted. From there it moves in cycles: a refusal cuts it by 5%, and each send
    wins a little back. Three things change that:

    - No refusal comes when one is due. The limit has risen, so the rate searches
      upward ever faster, and the next refusal has it measured again.
    - Refusals come close together. The limit has fallen, and is measured again.
    - Cut after cut does not help. Then refusals are random, and as many as were seen
      are ignored from there on.
    """

    def __init__(self) -> None:
        self.rate = _FIRST_RATE
        self.is_measured = False
        self.next_send = -math.inf
        self._base = _FIRST_RATE  # The rate when this cycle began.
        self._streak = 0  # The sends since then.
        self._cost = 0.0  # The seconds that a refusal costs.
        self._search_after = 0.0
        self._searches = 0
        self._cuts = 0  # Since the limit was last measured.
        self._spans: tuple[_Span, ...] = ()
        self._proven = 0.0  # What was admitted in a second, over a long span.
        self._noise = 0.0  # The share of requests that are refused at random.
        self._credit = 0.0  # How many refusals that would explain just now.

    def sent(self, now: float) -> bool:
        """Count a send, and say whether the rate is what held it back."""
        was_held = now <= self.next_send + 5 * _TIMER_TOLERANCE
        if was_held:
            self._grow()
        self._credit = min(self._credit + _NOISE_MARGIN * self._noise, _MOST_CREDIT)
        self.next_send = max(self.next_send, now - _TIMER_TOLERANCE) + 1 / self.rate
        return was_held

    def takes_for_noise(self) -> bool:
        """Say whether a refusal is one of the random ones."""
        if self._credit < 1:
            return False
        self._credit -= 1
        return True

    def slow_down(
        self, refused: Ticket, admitted: Sequence[float], since: float, cost: float
    ) -> None:
        """Learn from a refusal.

        Args:
            refused: The request.
            admitted: When each admitted request since the last cut was sent, newest first.
            since: When the request that caused that cut was sent.
            cost: The seconds that a refused request must wait.
        """
        last_rate = min(refused.rate, self.rate)
        span = _Span(len(admitted), max(refused.sent_at - since, 1 / last_rate))
        least_limit = _least_limit(admitted, refused.sent_at)
        self._noise *= _NOISE_FADING
        if not self.is_measured:
            self.restart(least_limit or 1, span.admitted, cost)
            return
        if last_rate > _SEARCHED * self._base:
            self._end_search(min(max(least_limit, span.rate), last_rate), last_rate, span, cost)
            return
        self._searches = 0
        self._cuts += 1
        self._spans = (*self._spans, span)[-2 * _SPANS :]
        if span.admitted > self._cycle / 2:
            self._proven = span.rate
        recent = _joined(self._spans[-_SPANS:])
        if self._are_cuts_in_vain():
            self._expect_noise(cost)
        elif self._cuts >= _SPANS and recent.admitted < _FEW:
            self._start_over(min(max(recent.rate, last_rate / 2), last_rate), recent.admitted, cost)
        else:
            self._search_after = min(2 * self._search_after, _PATIENCE * self._cycle)
            self._start_cycle((1 - _CUT) * last_rate, cost)

    def restart(self, limit: float, measured_on: int, cost: float) -> None:
        """Forget the last cuts, and start just under a limit measured on so many requests."""
        self.is_measured = True
        self._spans = ()
        self._proven = limit if measured_on > _CYCLE / 2 else 0.0
        self._start_over(limit, measured_on, cost)

    def _start_over(self, limit: float, measured_on: int, cost: float) -> None:
        """The fewer requests a limit was measured on, the sooner we test it."""
        self._cuts = 0
        self._start_cycle(_HEADROOM * limit, cost)
        trusted_for = min(measured_on * max(self._cost / _CYCLE_SECONDS, 1), self._cycle)
        self._search_after = max(_PATIENCE * trusted_for, _FEW)

    @property
    def _cycle(self) -> float:
        """The sends that win one cut back. The more a refusal costs, the more they are."""
        return max(_CYCLE, self._base * _CYCLE_SECONDS * max(self._cost, 1))

    def _end_search(self, average: float, last_rate: float, span: _Span, cost: float) -> None:
        # The limit is the average if the service allows bursts, and the last rate if
        # not. We try the average first. The need for more searches shows it was too low.
        self._searches += 1
        was_far_off = average > _FAR_OFF * self._base
        self.restart(average, span.admitted, cost)
        if self._searches >= _SEARCHES_TO_DOUBT or was_far_off:
            self._start_cycle(min((1 - _CUT) * last_rate, 2 * average), cost)

    def _are_cuts_in_vain(self) -> bool:
        """At a real limit, cuts end the refusals, and as many are admitted as before."""
        if len(self._spans) < 2 * _SPANS:
            return False
        before, after = _joined(self._spans[:_SPANS]), _joined(self._spans[_SPANS:])
        admits_less = after.rate < _CLEARLY_LESS * before.rate
        come_early = after.admitted < _SPANS * self._cycle / 2
        # Refusals that are close together may be a limit that is still falling.
        are_sparse = min(before.admitted, after.admitted) > _SPANS * _SPARSE
        has_collapsed = before.rate < _COLLAPSED * self._proven and after.admitted >= _FEW
        return admits_less and come_early and (are_sparse or has_collapsed)

    def _expect_noise(self, cost: float) -> None:
        """Ignore as many refusals as were seen lately, and undo the cuts that they caused."""
        share = len(self._spans) / (len(self._spans) + _joined(self._spans).admitted)
        self._noise, self._credit = max(self._noise, share), _MOST_CREDIT
        before = _joined(self._spans[:_SPANS])
        self.restart(max(before.rate, self._proven), 2 * _FEW, cost)

    def _start_cycle(self, rate: float, cost: float) -> None:
        self.rate = self._base = max(rate, _MIN_RATE)
        self._streak = 0
        self._cost = max(cost, 0.8 * self._cost)

    def _grow(self) -> None:
        if not self.is_measured:
            self.rate += _FIRST_STEP
            return
        self._streak += 1
        overdue = max(self._streak - self._search_after, 0)
        growth = _CUT / self._cycle + overdue / self._search_after**2
        self.rate += min(self.rate * min(growth, _STEEPEST_GROWTH), _LARGEST_STEP)


def _joined(spans: Sequence[_Span]) -> _Span:
    return _Span(sum(span.admitted for span in spans), sum(span.seconds for span in spans))


def _least_limit(admitted: Sequence[float], until: float) -> float:
    """The lowest limit that explains what was admitted, had the service saved up a burst."""
    rates = (count / (until - sent_at + _BURST) for count, sent_at in enumerate(admitted, 1))
    return max(rates, default=0)


class Cap:
    """A cap on the requests in flight, which is `math.inf` until there is a reason for one."""

    def __init__(self) -> None:
        self.limit = math.inf
        self._sends_at_limit = 0
        self._raises = 0
        self._set_by = 0  # The number of the request that showed the cap.

    def sent(self, in_flight: int) -> None:
        """Count a send. The cap is raised now and then, and faster while that goes well."""
        if in_flight + 1 < self.limit:
            return
        self._sends_at_limit += 1
        if self._sends_at_limit >= max(_SENDS_TO_RAISE_CAP / 4**self._raises, self.limit):
            self.limit += 2**self._raises
            self._sends_at_limit = 0
            self._raises += 1

    def explains(self, refused: Ticket, earlier: Sequence[Ticket]) -> bool:
        """Say whether too many in flight are the reason for a refusal, and set the cap to fit."""
        if _shows_a_cap(refused.in_flight, earlier):
            if self.limit == math.inf:
                self._set_by = refused.number
            self.limit = refused.in_flight
            self._sends_at_limit = self._raises = 0
            return True
        # Our count and the service's differ a little, since replies take time to arrive.
        is_near = refused.in_flight >= _NEAR * self.limit - 1
        under_the_cap = [ticket.was_refused for ticket in earlier if ticket.number > self._set_by]
        cap_helps = sum(under_the_cap) <= _REFUSALS_TO_SET_CAP + _RARE * len(under_the_cap)
        if is_near and cap_helps:
            return True
        self.limit = math.inf
        return False


def _shows_a_cap(level: int, earlier: Sequence[Ticket]) -> bool:
    """Whether requests are often refused with so many in flight, and seldom with fewer."""
    above = [ticket.was_refused for ticket in earlier if ticket.in_flight >= level]
    below = [ticket.was_refused for ticket in earlier if ticket.in_flight < level]
    is_often_above = sum(above) >= max(_REFUSALS_TO_SET_CAP - 1, _OFTEN * len(above))
    is_seldom_below = sum(below) < _SELDOM * len(below)
    most_admitted = max((t.in_flight for t in earlier if not t.was_refused), default=0)
    return is_often_above and is_seldom_below and level >= _NEAR * most_admitted
