"""The rate that a limit allows, apart from the refusals that no lower rate would prevent.

1. A refusal cuts the rate to just under what was admitted since the last cut.
2. Every cut is probed. If refusals go on at the lower rate, they are noise: the cut is
   undone, and that share is ignored from then on.
3. If the first request after a refusal is refused too, the service is blocked. Then we back off,
   twice as long each time, send one request alone, and cut nothing.
4. While nothing is refused, the rate grows faster and faster.
5. A limit that shows twice in the same way is taken at its word: two refusals at the same
   highest number in flight, or two blocks a minute apart with as many admitted.

The constants were fitted together on random services, which `make bench` draws.
"""

import math
from collections import deque
from enum import Enum, auto

from .permit import Permit

_GAIN = 0.6  # How far one round of probes moves the share.
_SLACK = 10  # Times the root of the share: so many refusals above it can still be chance.

PLAIN_LEAD = 0.6
"""How far plain calls may run ahead of the rate, in seconds."""

_FIRST_RATE, _LEAST_RATE = 10.0, 0.05  # Requests a second.
_LARGEST_STEP = 2.0  # What one send may add to the rate. Before the first cut, each adds this.
_CUT = 0.06  # The share of the rate that a cut takes, and that one cycle wins back.
_CYCLE_SECONDS = 4.0
_SHORTEST_CYCLE = 14  # In sends.
_SPEED_UP = 0.03  # Times the square of the cycles since the cut: the growth of a search.
_PROVEN_SHARE = 0.7  # Of a rate that has worked. Below that, growth is at its steepest.

_KEPT = 0.8  # Of the rate before a cut, where it is unclear whether the cut was right.

_PROBE_SENDS = 5
_PROBE_GAP = 1.4  # Probes are so many times further apart.
_MOST_NOISE = 0.4
_MOST_NOISE_WITH_RETRY_AFTER = 0.05  # That header nearly always comes from a limit.

_BURST_SECONDS = 0.9  # The seconds' worth of requests that a service may have saved up.
_TOP_FADING = 0.985  # With each answer.
_TIMER_TOLERANCE = 0.01  # How far sends may catch up after a late timer, in seconds.


class Noise:
    """Tells the random refusals of one kind from those of a limit.

    To one client, other clients look like noise. So no more than `most` is ever ignored.

    Attributes:
        share: The share of requests that were refused in recent probes.
        refused_probes: The refusals of the probes that are under way.
    """

    def __init__(self, most: float) -> None:
        self.share = 0.0
        self.refused_probes = 0
        self._most = most
        self._unexplained = 0.0

    def begin_probing(self) -> None:
        self.refused_probes, self._unexplained = 0, 0.0

    def end_probing(self, requests: int) -> None:
        self.share += _GAIN * (min(self.refused_probes / requests, self._most) - self.share)

    def count_request(self) -> None:
        """Each request explains a part of a refusal: twice the share, up to a bound."""
        self._unexplained = max(self._unexplained - min(2 * self.share, _MOST_NOISE), 0)

    def explains_refusal(self) -> bool:
        """Count a refusal, and say whether chance can explain it."""
        self._unexplained += 1
        return self._unexplained <= _SLACK * math.sqrt(self.share)


class _Phase(Enum):
    STARTING = auto()  # Nothing has been cut yet, so the rate grows with each send.
    PROBING = auto()  # The first sends after a cut show whether it helped.
    STEADY = auto()


class RateLimiter:
    """Pure logic: the caller supplies the time.

    Attributes:
        rate: Requests a second.
        cap: The most requests in flight.
        next_send: When the rate allows the next request.
        backoff: The seconds to wait since the service was blocked, or 0 while it is open.
        not_before: When the `Retry-After` of a blocked service ends.
        last_event: When a request was last sent or refused.
    """

    def __init__(self, now: float, sent: int) -> None:
        self.rate, self.cap = _FIRST_RATE, math.inf
        self.next_send = self.last_event = now
        self.not_before = -math.inf
        self.backoff = self._refusal_seconds = 0.0
        self._sent = sent
        self._phase = _Phase.STARTING
        self._rate_before_cut = self._proven_rate = 0.0
        self._cycles = self._cycles_before_cut = 0.0
        self._cost = 1.0
        self._first_sends: deque[float] = deque(maxlen=1000)  # Their times, until the first cut.
        self._bare, self._timed = Noise(_MOST_NOISE), Noise(_MOST_NOISE_WITH_RETRY_AFTER)
        self._most_in_flight, self._refused_at_top = 0.0, -math.inf
        self._admitted = self._admitted_before_block = 0  # Since one block, and before it.
        self._blocked_at = now
        self._first_new = sent  # Earlier requests were sent before our last reaction.
        self._measure_from(sent, now)

    def _measure_from(self, number: int, sent_at: float) -> None:
        self._first_measured, self._measured_since, self._refusals = number, sent_at, 0

    @property
    def is_blocked(self) -> bool:
        """Whether the last refusal began a backoff, and nothing has been let in since."""
        return self.backoff > 0 and self._sent <= self._first_new + 1

    def sent(self, permit: Permit) -> None:
        now, since_last = permit.sent_at, permit.sent_at - self.last_event
        is_paced = now <= self.next_send + 5 * _TIMER_TOLERANCE
        self._sent = permit.number + 1
        if self._phase is not _Phase.STARTING:
            self._grow(since_last, is_paced=is_paced, is_capped=permit.in_flight + 2 > self.cap)
        elif not self.is_blocked:
            self.rate += _LARGEST_STEP if is_paced else 0
            self._first_sends.append(now)
        gap = 1 / self.rate
        if self._phase is _Phase.PROBING and self._sent - self._first_new < _PROBE_SENDS:
            self._measured_since += (_PROBE_GAP - 1) * gap
            gap *= _PROBE_GAP
        if self.is_blocked:  # It goes alone, until it would have been refused.
            gap = max(gap, self._refusal_seconds + _TIMER_TOLERANCE)
        # Plain calls may run ahead, but no further than one cycle.
        start = min(max(self.next_send, now - _TIMER_TOLERANCE), now + _CYCLE_SECONDS)
        self.next_send, self.last_event = start + gap, now

    def _grow(self, seconds: float, *, is_paced: bool, is_capped: bool) -> None:
        for noise in self._bare, self._timed:
            noise.count_request()
        if self._sent <= self._first_new + 1 or not (is_paced or is_capped):
            return
        # The longer a refused request must wait, the less often we look for more.
        step = min(seconds / _CYCLE_SECONDS, 1 / _SHORTEST_CYCLE) / self._cost
        self._cycles += step
        growth = (_CUT + _SPEED_UP * self._cycles**2) * step
        growth = min(growth, _CUT)  # One send wins back one cut at most.
        if is_capped:
            self.cap *= 1 + growth
        if self.rate < self._proven_rate:  # At a low rate, sends alone would take too long.
            growth = _CUT * max(seconds, 1)
        if is_paced:
            self.rate += min(self.rate * growth, _LARGEST_STEP)

    def ignore(self, permit: Permit) -> None:
        """If the first request after a refusal showed nothing, the next one takes its place."""
        if permit.number == self._first_new:
            self._first_new += 1

    def answered(self, permit: Permit) -> None:
        self._most_in_flight = max(_TOP_FADING * self._most_in_flight, permit.in_flight)

    def refused(
        self, permit: Permit, now: float, retry_after: float, longest_backoff: float
    ) -> None:
        place = permit.number - self._first_new
        if place < 0:
            return
        self._refusals += 1
        if place == 0:
            self._back_off(permit, now, retry_after, longest_backoff)
        elif not self._is_noise(place, self._timed if retry_after else self._bare):
            self._cut(permit, retry_after)
        else:
            return
        self._first_new, self.last_event = self._sent, now
        self.next_send = now + max(self.backoff, 1 / self.rate)
        self._measure_from(self._sent, max(self.next_send, self.not_before) - 1 / self.rate)
        if not permit.is_bulk:  # The service has nothing saved up for them to run ahead on.
            self.next_send += PLAIN_LEAD

    def _is_noise(self, place: int, noise: Noise) -> bool:
        refused_probes = self._bare.refused_probes + self._timed.refused_probes
        if self._phase is _Phase.PROBING and place < _PROBE_SENDS:
            noise.refused_probes += 1
            return refused_probes == 0  # With more, the rate is still too high.
        if self._phase is _Phase.PROBING:
            self._phase = _Phase.STEADY
            self._bare.end_probing(_PROBE_SENDS - 1)
            self._timed.end_probing(_PROBE_SENDS - 1)
            if refused_probes:
                self.cap = math.inf
                self.rate = max(self.rate, (1 - _CUT) * self._rate_before_cut)
            else:
                self._proven_rate = _PROVEN_SHARE * max(self._proven_rate, self._rate_before_cut)
        return noise.explains_refusal()

    def _cut(self, permit: Permit, retry_after: float) -> None:
        count = max(permit.number - self._first_measured - self._refusals + 1, 0)
        seconds = max(permit.sent_at - self._measured_since, 0)
        if self._phase is not _Phase.STARTING:
            admitted = (count + 2) / (max(seconds, 1 / self.rate) + 1 / self.rate)
            if self._cycles > 1:  # A search ends far above its average.
                admitted = max(admitted, self.rate / 2)
        else:
            self.rate = admitted = min(self.rate, self._least_limit(permit))
        # A probe that fails may still have met noise, so the earlier rate is not forgotten.
        earlier_rate = _KEPT * self._rate_before_cut if self._phase is _Phase.PROBING else 0
        self._rate_before_cut = max(self.rate, earlier_rate)
        self._admitted += count
        is_at_top = permit.in_flight >= self._most_in_flight > 0
        if is_at_top and abs(permit.in_flight - self._refused_at_top) <= 1:
            self.cap = permit.in_flight
        else:
            self.cap = math.inf
            self.rate = max((1 - _CUT) * min(self.rate, admitted), _LEAST_RATE)
        self._refused_at_top = permit.in_flight if is_at_top else -math.inf
        self._cycles_before_cut = self._cycles
        # The fewer requests the first rate was measured on, the sooner we look for more.
        self._cycles = 2 * _SHORTEST_CYCLE / (count + 1) if self._phase is _Phase.STARTING else 0
        self._phase = _Phase.PROBING
        self._cost, self.backoff = max(retry_after, 1), 0
        self._bare.begin_probing()
        self._timed.begin_probing()

    def _least_limit(self, refused: Permit) -> float:
        """The lowest limit that explains the first sends, had the service saved up a burst."""
        earlier = [sent_at for sent_at in reversed(self._first_sends) if sent_at <= refused.sent_at]
        rates = [
            count / (refused.sent_at - sent_at + _BURST_SECONDS)
            for count, sent_at in enumerate(earlier, 1)
        ]
        return max(rates, default=self.rate)

    def _back_off(self, permit: Permit, now: float, retry_after: float, longest: float) -> None:
        # One refusal alone holds no other request back.
        if self.backoff or self._phase is not _Phase.STARTING:
            self.not_before = now + retry_after
        if self.backoff:  # It is a real block, so the cut has not ended a search either.
            self._cycles = max(self._cycles, self._cycles_before_cut)
        else:
            self.rate, self.cap = max(self.rate, _KEPT * self._rate_before_cut), math.inf
        self._refusal_seconds = now - permit.sent_at
        self.backoff = min(max(2 * self.backoff, 1 / self.rate, self._refusal_seconds), longest)
        if max(self.backoff, retry_after) <= longest / 4 or not self._admitted:  # It is too brief.
            return
        count, seconds = self._admitted, now - self._blocked_at
        is_the_same = count >= _PROBE_SENDS and abs(count - self._admitted_before_block) <= 1
        if is_the_same and math.isclose(seconds, 60, rel_tol=1 / 4):
            # Our own backoffs are a part of those seconds.
            self.rate = min(self.rate, count / (_KEPT * seconds))
            self._rate_before_cut = self._proven_rate = self.rate
            self._cycles = self._cycles_before_cut = 0
        self._admitted, self._admitted_before_block, self._blocked_at = 0, count, now
