"""One night's report and run, on a job with a year of history and on one with eight days."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from unittest import mock

from qoder_decisions import Session, bulk
from qoder_decisions._records import read_decision
from qoder_decisions._report import lay_out
from qoder_decisions._rubric import prepare_questions
from qoder_decisions.bulk._analysis.history import History
from qoder_decisions.bulk._check import stored_columns
from qoder_decisions.bulk._items import as_item
from qoder_decisions.bulk._keys import content_hash, payload_of
from qoder_decisions.bulk._store.membership import InputRow
from qoder_decisions.bulk._store.writer import Store
from qoder_decisions.bulk._tries import with_request

from .common import DICTS, Figure, ratios
from .scale import _measured
from .servers import emulator, serving

ROUNDS, NIGHT, DAY = 3, 2740, 86_400  # 365 such nights make a million answers.


def run() -> list[Figure]:
    with TemporaryDirectory() as folder, serving(emulator) as server:
        Path(folder, "rubric.json").write_text(json.dumps({"questions": DICTS}), "utf-8")
        now = time.time()
        for job, days in ("year", 365), ("week", 8):
            _make_job(Path(folder, job), server.url, now, days)
        report = "report {} --since 24h --against 7d --by template --html r.html"
        score = (
            f"score --sessions --since 1h --rubric rubric.json --base-url {server.url} --job {{}}"
        )
        costs: dict[str, list[list[float]]] = {"Report of a day against 7": [], "A night's run": []}
        reports, runs = costs.values()
        for _ in range(ROUNDS):
            reports.append(
                [x for job in ("year", "week") for x in _measured(report.format(job), folder)]
            )
        for _ in range(ROUNDS):
            server.counts(sessions=NIGHT)
            runs.append(
                [x for job in ("year", "week") for x in _measured(score.format(job), folder)]
            )
    figures = []
    for name, rounds in costs.items():
        year_mb, year_seconds, week_mb, week_seconds = zip(*rounds, strict=True)
        title = f"{name}, a year ÷ eight days"
        figures.append(Figure(f"{title}: CPU", ratios(year_seconds, week_seconds), "×", 2))
        figures.append(Figure(f"{title}: peak memory", ratios(year_mb, week_mb), "×", 2))
    return figures


def run_alarm() -> list[Figure]:
    """A report on 90 days, 100,000 answers and 100 groups, with and without all of the alarm."""
    with TemporaryDirectory() as folder:
        _make_job(job := Path(folder, "a.job"), "http://127.0.0.1:1", time.time(), 90, 1112)

        def seconds(*rules: str) -> float:
            began = time.process_time()
            by = ["metadata.template", "metadata.topic"]
            summary = bulk.summarize(job, since=datetime.now(UTC) - timedelta(days=91), by=by)
            lay_out("a.job", summary, bulk.check(summary, rules))
            return time.process_time() - began

        without, with_alarm = [], []
        for _ in range(5):
            with mock.patch.object(History, "add", _ignore):
                without.append(seconds())
            with_alarm.append(seconds("drop(resolved.true)<=5%"))
    return [Figure("A report with the alarm ÷ without: CPU", ratios(with_alarm, without), "×", 1.5)]


def _ignore(*_: object) -> None:
    """A mock would cost more than what it stands in for."""


def _make_job(path: Path, url: str, now: float, days: int, night: int = NIGHT) -> None:
    """Write the nights as a runner does, with no service. A tenth of the Sessions come back."""
    for age in range(days, 0, -1):
        random = Random(age)
        rows = []
        for number in range(night):
            moment = datetime.fromtimestamp(now - (age - random.random()) * DAY, UTC)
            first_night = age + 1 if number % 10 == age % 10 else age
            metadata = {"template": number // 10 % 10, "topic": number // 100 % 10}
            name = f"sess_{number}_{first_night}"
            session = Session(name, "idle", updated_at=moment, metadata=metadata)
            rows.append(_row_of(session, f"evt_{age}"))
        with closing(Store(path, is_dry_run=False)) as store:
            store.open(prepare_questions(DICTS), url, None)
            store.membership.add(rows)
            store.membership.merge(keep_earlier=True, sample=None)
            store.requests.select_due(0, False, None)
            store.commit_input()
            answered, place = [], 0
            while batch := store.requests.take_batch(place):
                place = batch[-1].place
                for _, _, item in batch:
                    answers = {"1": random.random() < 0.7, "2": random.randrange(2)}
                    decision = read_decision({"id": f"dec_{item.number}", "status": "pending"})
                    done = with_request(item, ())._replace(answers=answers, decision=decision)
                    answered.append(done._replace(judged_at=now))
            store.save_items(answered)


def _row_of(session: Session, turn: str) -> InputRow:
    item = as_item(session)
    payload = payload_of(item)
    content, columns = content_hash(turn, payload), stored_columns(item)
    assert session.updated_at
    listed_at = session.updated_at.timestamp()
    return InputRow(
        session.id, turn, session.id, columns, "", content, payload, None, (), listed_at
    )
