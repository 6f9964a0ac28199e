"""The idempotent retry: one logical create, walked along its chain of keys."""

from .._errors import IN_PROGRESS, DecisionsError
from .._records import Decision, read_decision
from .._retry import Step, after_post, after_read, ended_before_call, link_key
from .._wire.replies import failure_of, retrieve_request, usable_id
from .._wire.requests import PreparedQuestions, Request
from .call import Call, Settings


class Operation(Call):
    """A create call. `_retry` chooses each step; this class takes it."""

    key: str
    _link = _reevaluations = 0
    _refusal: DecisionsError | None = None  # What the current link's last POST said.

    def __init__(
        self,
        settings: Settings,
        timeout: float | None,
        questionnaire: PreparedQuestions,
        body: bytes,
        key: str,
    ) -> None:
        super().__init__(settings, timeout)
        self.key = key
        self._questionnaire = questionnaire
        self._post = Request("POST", "/decisions", body)

    async def run(self) -> Decision:
        step = Step.RESEND
        while True:
            if step is Step.READ or step is Step.POLL:
                step, result = await self.read()
            else:
                step, result = await self.send()
            if step is Step.RETURN:
                assert isinstance(result, Decision)
                if mismatch := self._questionnaire.mismatch(result):
                    raise self.failing(mismatch)
                self.report("return")
                if "questions" not in result.raw:  # Unnamed answers are found through these.
                    vars(result)["questions"] = self._questionnaire.questions
                return result
            await self.take(step, result)

    async def send(self) -> tuple[Step, Decision | DecisionsError]:
        result = await self.attempt(self._post, read_decision, link_key(self.key, self._link))
        if isinstance(result, Decision):
            self._refusal, self.decision_id = None, usable_id(result.id)
        else:
            self._refusal, self.decision_id = result, result.decision_id or self.decision_id
        return after_post(result), result

    async def read(self) -> tuple[Step, Decision | DecisionsError]:
        assert self.decision_id
        result = await self.attempt(*retrieve_request(self.decision_id))
        old = isinstance(result, Decision) and self.is_old(result)
        policy = self.settings.retry
        return after_read(result, old=old, reevaluations=self._reevaluations, policy=policy), result

    def is_old(self, record: Decision) -> bool:
        return ended_before_call(record, self.reply.date if self.reply else None, self.elapsed)

    async def take(self, step: Step, result: Decision | DecisionsError) -> None:
        refusal = self._refusal
        match step:
            case Step.RAISE:
                raise self.failing(self._as_error(result))
            case Step.READ if refusal and refusal.code == IN_PROGRESS and refusal.retry_after:
                await self.back_off("read", refusal)
            case Step.READ:
                self.report("read")
            case Step.POLL:
                await self.before_poll()
            case Step.RESEND:
                await self.before_resend(refusal)
            case Step.SKIP:
                self.report("next_key")
                self._next_link()
            case _:
                self._reevaluations += step is Step.REEVALUATE
                await self.back_off("next_key", self._as_error(result))
                self._next_link()

    def _next_link(self) -> None:
        self._link += 1
        self._resends = self._polls = 0
        self.decision_id = None

    def _as_error(self, result: Decision | DecisionsError) -> DecisionsError:
        if isinstance(result, DecisionsError):
            return result
        error = failure_of(result)
        if self._refusal and self._refusal.code != IN_PROGRESS:
            # The POST's reply knows what the record does not.
            error.status_code = error.status_code or self._refusal.status_code
            error.request_id = self._refusal.request_id
            error.retry_after = self._refusal.retry_after
        return error
