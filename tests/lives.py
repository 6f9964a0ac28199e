"""Whole lives of a job, checked against the emulator's own record. Run: python -m tests.lives 2000

A life is a random series of edits to the input and the rubric, with runs, nights, sheets
and `forget` between them. Every promise is checked after every step.
"""

import asyncio
import json
import logging
import math
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from datetime import date, datetime, timedelta
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock
from zlib import crc32

from attrs import astuple

import qoder_decisions as qd
from qoder_decisions import bulk
from qoder_decisions.testing import Emulator

from .job_files import read_sheet, write_sheet
from .scenarios import seeded
from .virtual import EPOCH, Wire, now, run

HOUR, STEPS = 3600, 30
NAMES = "a", "b", "c"


def live(seed):
    """Play one life, and count its steps. An AssertionError names a broken promise."""

    async def play():
        life = random.choice([_Rows, _Sessions])(random, Path(folder))
        with mock.patch("time.time", life.clock), mock.patch("os.urandom", random.randbytes):
            return await life.play()

    with seeded(seed) as random, TemporaryDirectory() as folder:
        try:
            return run(play())
        except AssertionError as error:
            error.add_note(f"seed {seed}")
            raise


def _verdict(text, wording):
    return crc32(f"{text}/{wording}".encode()) % 3 > 0


def _rounded(labels):
    corrected = labels.corrected
    share = corrected and [round(number, 9) for number in astuple(corrected.shares["true"])]
    return labels.confusion, share, corrected and corrected.judged


class _Service(Emulator):
    """It counts how often each content was answered for each wording."""

    def __attrs_post_init__(self):
        super().__attrs_post_init__()
        self.asked = Counter()
        self.answers = self._judge

    def _judge(self, question, context):
        text = context["text"] if "text" in context else context["messages"][-1]
        self.asked[text, question["instructions"]] += 1
        return _verdict(text, question["instructions"])


class _Life:
    """What jobs of rows and of Sessions have in common."""

    def __init__(self, random, folder):
        self.random, self.folder, self.job = random, folder, folder / "a.job"
        self.slept = 0
        self.service = _Service(
            clock=self.clock,
            latency=random.random,
            key_lifetime=math.inf,
            record_lifetime=math.inf,
            status_events=True,
            obeys_event_filter=random.random() < 0.5,
        )
        self.numbers = count()
        self.rubric = {"a": "a, wording 0?"}
        self.job_rubric = {}  # That of the last run.
        self.allowed = defaultdict(lambda: 1)  # How often a text may be asked one wording.
        self.answered = set()
        self.days = {}
        self.gone = set()  # Words that `forget` must have removed.

    def clock(self):
        return EPOCH + self.slept + now()

    def new(self, kind):
        return f"{kind}-{next(self.numbers)}-"

    async def play(self):
        steps = [*self.steps(), self.change_rubric, self.sleep, self.forget, *[self.score] * 5]
        played = Counter()
        await self.score()
        for step in self.random.choices(steps, k=STEPS):
            played[step.__name__] += 1
            await step()
            self.check()
        await self.finish()
        self.check()
        return played

    async def change_rubric(self):
        name = self.random.choice(NAMES)
        self.rubric[name] = f"{name}, wording {self.random.randrange(3)}?"
        if len(self.rubric) > 1 and self.random.random() < 0.3:
            del self.rubric[self.random.choice(sorted(self.rubric))]

    async def sleep(self):
        self.slept += self.random.choice([2, 24, 24, 70]) * HOUR

    async def score(self):
        random = self.random
        options = {
            "sample": random.choice([None, None, None, 3]),
            "max_evaluations": random.choice([None, None, None, 2]),
            "limit": random.choice([None, None, None, 2]),
        }
        task = asyncio.create_task(self.run(**options))
        if random.random() < 0.25:
            await asyncio.wait([task], timeout=random.random())
            task.cancel()
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        await asyncio.sleep(2)

    async def run(self, **options):
        client = Wire(self.service).client()
        questions = [qd.yes_no(text, name=name) for name, text in self.rubric.items()]
        items = self.input(client, options)
        return await bulk.run_job(client, items, questions=questions, job=self.job, **options)

    def check(self):
        for (text, _), times in self.service.asked.items():
            assert times <= self.allowed[text], "an item was asked one wording twice"
        if not self.job.exists():
            return
        summary = bulk.summarize(self.job)
        self.job_rubric = {name: one.instructions for name, one in summary.questions.items()}
        self._check_answers()
        self._check_days()
        self._check_export(summary)
        stored = b"".join(path.read_bytes() for path in self.folder.glob("a.job*"))
        assert not any(word.encode() in stored for word in self.gone), "forget left something"

    def _check_answers(self):
        for result in bulk.read_results(self.job):
            text = self.text_of(result)
            for name, wording in self.job_rubric.items():
                key = result.id, text, wording
                if name in result.answers:
                    assert result.answers[name] == _verdict(text, wording), "an answer is another's"
                    self.answered.add(key)
                else:
                    assert isinstance(self, _Sessions) or result.status != "completed", "it lacks"
                    assert key not in self.answered, "an answer was lost"

    def _check_days(self):
        """A day that is over changes only by late answers."""
        everything = bulk.read_results(self.job, since=date(2020, 1, 1))
        known = {one for result in everything for one in result.decision_ids.values()}
        day, today = (date.fromtimestamp(moment) for moment in (EPOCH - 24 * HOUR, self.clock()))
        while day < today:
            results = list(bulk.read_results(self.job, since=day, until=day + timedelta(1)))
            for name, wording in self.job_rubric.items():
                rows = Counter(
                    (r.id, r.answers[name], r.decision_ids[name], json.dumps(r.columns))
                    for r in results
                    if name in r.answers
                )
                lacking = {r.id for r in results if name not in r.answers}
                old_rows, lacked, then = self.days.get((day, wording), (rows, lacking, known))
                late = lacked | {
                    r.id
                    for r in results
                    if r.judged_at and (r.decision_ids.get(name) or r.decision_id) not in then
                }
                changed = {row[0] for row in (rows - old_rows) + (old_rows - rows)}
                assert changed <= late, "a past day has changed"
                self.days[day, wording] = rows, lacking, known
            day += timedelta(1)

    def _check_export(self, summary):
        bulk.export(self.job, self.folder / "out.jsonl")
        rows = list(map(json.loads, (self.folder / "out.jsonl").read_text("utf-8").splitlines()))
        statuses, coverage = Counter(row["status"] for row in rows), summary.coverage
        assert (statuses["completed"], len(rows)) == (coverage.completed, coverage.total)
        for name, question in summary.questions.items():
            recount = Counter(row["answers"].get(name) for row in rows)
            for share in question.shares:
                assert share.count == recount[share.value], "a report differs from the export"

    def remove(self, item_id):
        """Forget an id, if the job has it. The figures that it was part of may change."""
        if not self.job.exists():
            return False
        try:
            bulk.forget(self.job, item_id)
        except qd.InvalidRequestError:
            return False
        self.answered = {key for key in self.answered if key[0] != item_id}
        self.days.clear()
        return True


class _Rows(_Life):
    """A file that is edited and scored again."""

    def __init__(self, random, folder):
        super().__init__(random, folder)
        self.has_ids = random.random() < 0.75
        self.rows = [self.new_row() for _ in range(random.randint(1, 8))]
        self.earlier_inputs, self.sheets = [], []
        self.ids_of, self.forgotten = defaultdict(set), set()

    def steps(self):
        edits = self.add, self.edit, self.drop, self.rename, self.copy, self.retag, self.restore
        return [*edits, self.label]

    def new_row(self, **cells):
        return {"id": self.new("id"), "text": self.new("text"), "tag": "x"} | cells

    def take(self):
        self.earlier_inputs.append(list(self.rows))
        return self.rows.pop(self.random.randrange(len(self.rows)))

    async def add(self):
        self.rows.append(self.new_row())

    async def edit(self):
        self.rows.append(self.take() | {"text": self.new("text")})

    async def drop(self):
        if len(self.rows) > 1:
            self.take()

    async def rename(self):
        self.rows.append(self.take() | {"id": self.new("id")})

    async def copy(self):
        self.rows.append(self.random.choice(self.rows) | {"id": self.new("id")})

    async def retag(self):
        self.rows.append(self.take() | {"tag": self.new("tag")})

    async def restore(self):
        self.rows = list(self.random.choice([self.rows, *self.earlier_inputs]))

    def input(self, client, options):
        # The text is an extra column too, so that a result tells what was judged.
        rows = [row | {"shown": row["text"]} for row in self.rows]
        if not self.has_ids:
            rows = [{name: row[name] for name in row if name != "id"} for row in rows]
        lines = list(map(json.dumps, rows))
        for text, times in Counter(json.loads(line)["text"] for line in set(lines)).items():
            self.allowed[text] = max(self.allowed[text], times)
        for row in self.rows:
            text, ids = row["text"], self.ids_of[row["text"]]
            if text in self.forgotten and row["id"] not in ids:  # Under a new id it is new data.
                self.gone.discard(text)
                self.allowed[text] += 1
            ids.add(row["id"])
        path = self.folder / "rows.jsonl"
        path.write_text("\n".join(lines), "utf-8")
        return bulk.read_items(path, state_columns="text")

    def text_of(self, result):
        return result.columns["shown"]

    async def forget(self):
        item_id = self.random.choice(self.rows)["id"]
        texts = {text for text, ids in self.ids_of.items() if item_id in ids}
        if not self.has_ids or not self.remove(item_id):
            return
        self.sheets.clear()
        self.forgotten |= texts
        for text in texts:
            self.allowed[text] += len(self.ids_of[text]) - 1
            self.answered = {key for key in self.answered if key[1] != text}
        # The next run gets the same row again, and must leave it out.
        own = {text for text in texts if self.ids_of[text] == {item_id}}
        held = {text for text in own if any(text == one for one, _ in self.service.asked)}
        self.gone |= held

    async def label(self):
        results = list(bulk.read_results(self.job)) if self.job.exists() else []
        if {len(r.answers) for r in results if r.judged_at} != {len(self.job_rubric)}:
            return  # Late answers would change its figures.
        path = self.folder / f"{self.new('sheet')}.csv"
        bulk.review(self.job, path, size=4)
        labels = [
            row | {name: self.random.choice(["yes", "no"]) for name in self.job_rubric}
            for row in read_sheet(path)
        ]
        self.sheets.append((write_sheet(path, labels), self.job_rubric, self._figures_of(path)))

    def _figures_of(self, sheet):
        questions = bulk.summarize(self.job, labels=sheet).questions.values()
        return {one.instructions: _rounded(one.labels) for one in questions}

    def check(self):
        super().check()
        for sheet, rubric, figures in self.sheets[-2:]:
            if rubric == self.job_rubric:
                assert self._figures_of(sheet) == figures, "a sheet's figures have changed"

    async def finish(self):
        status = await self.run()
        assert (status.failed, status.pending) == (0, 0)
        assert status.completed + status.forgotten == len(self.rows), "a row does not count"


class _Sessions(_Life):
    """A nightly job. The last message of a Session's turn says which turn it is."""

    def __init__(self, random, folder):
        super().__init__(random, folder)
        self.turns = {}  # Each Session's last message, or None while it waits for an approval.
        self.finished = set()
        for _ in range(random.randint(1, 4)):
            self._add()

    def steps(self):
        return [self.add, self.add, self.talk, self.talk, self.ask_approval, self.retag]

    def _add(self):
        name = self.new("sess")
        self.service.add_session(name, ["Hello."])
        self._reply(name)

    def _reply(self, name):
        text = self.turns[name] = self.new("reply")
        self.finished.add(text)
        self.service.end_turn(name, text)
        self.service.edit_session(name, title=text)

    async def add(self):
        self._add()

    async def talk(self):
        name = self.random.choice(sorted(self.turns))
        self.service.start_turn(name, "More." if self.turns[name] else None)
        await asyncio.sleep(1)
        self._reply(name)

    async def ask_approval(self):
        name = self.random.choice(sorted(self.turns))
        self.service.start_turn(name, "Do it." if self.turns[name] else None)
        await asyncio.sleep(1)
        self.service.end_turn(name, "May I?", stop_reason="requires_action")
        self.turns[name] = None

    async def retag(self):
        await asyncio.sleep(1)
        self.service.edit_session(self.random.choice(sorted(self.turns)), metadata={"n": now()})

    async def forget(self):
        name = self.random.choice(sorted(self.turns))
        results = bulk.read_results(self.job, earlier=True) if self.job.exists() else ()
        texts = {self.text_of(result) for result in results if result.id == name}
        if self.remove(name):
            self.gone |= texts

    def input(self, client, options):
        options["catch_up"] = True
        if options.get("sample") is None and self.random.random() < 0.1:
            return client.list_sessions()
        since = datetime.fromtimestamp(self.clock() - 25 * HOUR).astimezone()
        return client.list_sessions(updated_after=since)

    def text_of(self, result):
        return result.columns["title"]

    def check(self):
        assert {text for text, _ in self.service.asked} <= self.finished, "half a turn was judged"
        super().check()

    async def finish(self):
        client = Wire(self.service).client()
        questions = [qd.yes_no(text, name=name) for name, text in self.rubric.items()]
        await bulk.run_job(client, client.list_sessions(), questions=questions, job=self.job)
        done = {self.text_of(r) for r in bulk.read_results(self.job) if r.status == "completed"}
        assert set(filter(None, self.turns.values())) - self.gone <= done, "a turn was missed"


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    seeds = range(*map(int, sys.argv[1:]))
    with ProcessPoolExecutor() as pool:
        total = sum(pool.map(live, seeds, chunksize=10), Counter())
    print(", ".join(f"{name}: {times:,}" for name, times in sorted(total.items())))
    print(f"{len(seeds):,} lives kept every promise.")
