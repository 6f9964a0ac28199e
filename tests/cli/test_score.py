import asyncio
import json
import math
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from qoder_decisions import bulk
from qoder_decisions.bulk._selection import time_range

from ..marks import needs_posix
from ..support import block_until, completions, replying

SCORE = "score in.csv --rubric rubric.json --job a.job"
SESSIONS = "score --sessions --rubric rubric.json --job a.job"


def write_rows(count):
    Path("in.csv").write_text("id,n\n" + "".join(f"{n},{n}\n" for n in range(count)), "utf-8")


def test_score_says_how_it_read_what_it_spent_and_what_is_next(service, cli):
    result = cli(f"{SCORE} --state-columns text --out out.jsonl")
    assert result.code == 0
    for said in "a state made of text", "used 3 evaluations", "emulator", "report a.job":
        assert said in result.out
    assert "3/3" in result.err
    assert "\x1b" not in result.out + result.err
    rows = [json.loads(line) for line in Path("out.jsonl").read_text("utf-8").splitlines()]
    assert [(row["id"], row["columns"]["agent"]) for row in rows] == list(
        zip("123", "aba", strict=True)
    )
    assert "used 0 evaluations" in cli(f"{SCORE} --state-columns text").out
    assert cli("export a.job --out out.csv").out == "Wrote 3 rows to out.csv.\n"


def test_an_export_says_what_has_no_answer(service, cli):
    Path("in.csv").write_text("id,text\n1,a\n2,\x07\n3,b\n4,c\n", "utf-8")
    cli(f"{SCORE} --limit 1")
    result = cli("export a.job --out out.jsonl")
    assert (result.code, result.err) == (0, "")
    assert all(part in result.out for part in ("Wrote 4 rows", "1 failed", "2 pending"))


def test_a_dry_run_needs_no_token(cli):
    result = cli(f"{SCORE} --dry-run")
    assert (result.code, Path("a.job").exists()) == (0, False)
    assert "3 items would be sent" in result.out
    assert '"text": "Hello"' in result.out


def test_exit_statuses_follow_the_items(service, cli):
    Path("in.csv").write_text("id,log\n1,a\n2,b\n3,c\n4,\x1b[31mred\n", "utf-8")
    assert cli(f"{SCORE} --limit 1").code == 4
    service.quota = 1
    stopped = cli(f"{SCORE} --out out.csv")
    assert (stopped.code, "quota, then" in stopped.err, Path("out.csv").exists()) == (4, True, True)
    service.quota = None
    failed = cli(SCORE)
    assert (failed.code, "Item 4: state.log holds" in failed.err) == (3, True)
    assert cli(f"{SCORE} --strip-control").code == 0
    assert service.evaluations == 4
    Path("in.csv").write_text("id,log\n1,a\n", "utf-8")
    assert "No longer in the input: 3 items" in cli(SCORE).out


def test_sessions_by_age_date_identity_and_template(service, cli, monkeypatch):
    monkeypatch.setenv("QODER_SA_KEY", "key")
    service.add_session("old", updated_at=datetime.now(UTC) - timedelta(days=2))
    service.add_session("mine", identity_id="idn_me")
    service.add_session("sales", template="sales")
    service.add_session("busy", status="running")
    for options, judged in [
        ("--since 24h --identity idn_me,idn_you", "mine"),
        ("--since 1D --template tmpl_sales", "sales"),
        ("--since 2020/01/31 --service-account", "old"),
    ]:
        service.completed.clear()
        result = cli(f"{SESSIONS} {options}")
        assert (result.code, [body["session_id"] for body in service.completed]) == (0, [judged])
    assert ("still at work: 1 Session" in result.out, service.exchanges) == (True, 1)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("score --rubric rubric.json --job a.job", "Give an input"),
        (SESSIONS, "needs --since"),
        (f"{SESSIONS} --since 01/02/2026", "YYYY-MM-DD"),
        (f"{SESSIONS} --since 1h --encoding gbk", "goes with an INPUT"),
        (f"{SCORE} --since 1h", "goes with --sessions"),
        (f"{SCORE} --catch-up", "goes with --sessions"),
        (f"{SCORE} --with-state", "goes with --out"),
        (f"{SCORE} --patience soon", "90s, 10m"),
        (f"{SCORE} --out in.csv", "would destroy"),
        (f"{SCORE} --max-rate 0", "above 0"),
        (f"{SCORE} --service-account", "QODER_SA_KEY"),
        (f"{SCORE} --base-url http://gateway.invalid", "--allow-http"),
        (SCORE.replace("in.csv", "missing.csv"), "missing.csv cannot be read"),
        (SCORE.replace("rubric.json", "missing.json"), "missing.json cannot be read"),
        (SCORE.replace("a.job", "in.csv"), "not a job file"),
        ("export a.job --out out.csv", "no job file"),
    ],
)
def test_a_mistake_is_explained_and_nothing_is_sent(service, cli, command, said):
    result = cli(command)
    assert (result.code, service.creates) == (2, 0)
    assert said in result.err


def test_an_export_never_replaces_the_input(service, cli):
    cli(SCORE)
    assert "would destroy" in cli("export a.job --out in.csv").err


def test_a_run_too_small_to_stop_still_says_why_nothing_completed(service, cli):
    result = cli(f"{SCORE} --base-url {service.base_url}/wrong")
    assert (result.code, "Check that the base URL" in result.err) == (4, True)


def test_a_listing_that_matches_nothing_says_so(service, cli):
    assert "take ids" in cli(f"{SESSIONS} --since 1h --template sales").out


def test_without_a_token(cli):
    assert "QODER_ACCESS_TOKEN" in cli(SCORE).err


@pytest.mark.parametrize("cancel", [False, True], ids=["runs finish", "runs are cancelled"])
def test_after_sigkill_every_item_completes_exactly_once(service, start, cancel):
    write_rows(160)
    service.latency, service.cancel_on_disconnect = 0.1, cancel
    for reached in (
        lambda: Path("a.job").exists(),
        lambda: service.evaluations >= 1,
        lambda: service.evaluations >= 30,
        lambda: len(service.completed) >= 100,
    ):
        process = start(f"{SCORE} --out out.csv")
        block_until(reached)
        process.kill()
        assert process.wait() != 0
    assert bulk.export("a.job", "partial.csv") == 160
    assert start(f"{SCORE} --out out.csv").wait(60) == 0
    assert Path("out.csv").read_text("utf-8").count(",completed,") == 160
    assert list(completions(service).values()) == [1] * 160
    assert (service.evaluations > 160) == cancel


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
@needs_posix
def test_the_first_signal_lets_requests_finish(service, start, name):
    number = signal.Signals[name]
    write_rows(100)
    service.latency = 0.5
    process = start(
        f"{SCORE} --concurrency 3", preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    )
    block_until(lambda: service.evaluations >= 3)
    process.send_signal(number)
    assert "run the same command again" in process.communicate(timeout=60)[0]
    assert (process.returncode, bulk.summarize("a.job").coverage.completed) == (
        4,
        service.evaluations,
    )


@needs_posix
def test_a_second_runner_is_refused_and_a_second_ctrl_c_stops_at_once(service, start, cli):
    service.latency = 600
    process = start(SCORE)
    block_until(lambda: service.evaluations)
    assert "already being run" in cli(SCORE).err
    assert "3 pending" in cli("report a.job").out
    process.send_signal(signal.SIGINT)
    assert any("Ctrl-C again" in line for line in process.stdout)
    process.send_signal(signal.SIGINT)
    assert (process.wait(30), "Traceback" in process.stdout.read()) == (4, False)


@pytest.fixture
def on_a_terminal(start, monkeypatch):
    def shown_by(command):
        ours, theirs = os.openpty()
        process, shown = start(command, stdout=theirs, stderr=theirs), b""
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while piece := terminal.read(4096):
                shown += piece
        assert process.wait() == 0
        return shown.decode()

    monkeypatch.setenv("TERM", "xterm")
    return shown_by


@pytest.mark.parametrize("out", ["out.csv", "out.jsonl"])
@needs_posix
def test_an_export_shows_a_bar(service, cli, on_a_terminal, out):
    write_rows(2500)
    cli(f"{SCORE} --limit 1")
    shown = on_a_terminal(f"export a.job --out {out}")
    assert all(part in shown for part in ("━", "2,000/2,500", "left", "Wrote 2,500 rows"))


@needs_posix
def test_a_terminal_gets_a_bar(service, on_a_terminal):
    shown = on_a_terminal(SCORE)
    assert "Reading the input3 items" not in shown
    assert all(part in shown for part in ("━", "3/3", "left", "0 failed"))


@needs_posix
def test_under_nohup_a_hangup_is_ignored(service, start):
    service.latency = 0.3
    process = start(SCORE, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    block_until(lambda: service.evaluations)
    process.send_signal(signal.SIGHUP)
    assert ("Stopping" in process.stdout.read(), process.wait()) == (False, 0)


@pytest.mark.parametrize(
    ("command", "code"),
    [(SCORE, 0), ("report a.job --markdown", 0), ("report a.job --require coverage<=0", 1)],
)
def test_output_that_nobody_reads_changes_nothing(service, cli, start, command, code):
    cli(f"{SCORE} --limit 1")
    process = start(command)
    process.stdout.close()
    assert (process.wait(60), service.evaluations) == (code, 3 if command == SCORE else 1)


@pytest.mark.parametrize("flag", ["", "--no-catch-up"])
def test_a_missed_night_is_caught_up_or_skipped_for_good(service, cli, monkeypatch, flag):
    now = datetime.now(UTC)
    for name, hours in ("before", 100), ("first", 60), ("missed", 36), ("last", 1):
        service.add_session(name, updated_at=now - timedelta(hours=hours))
    with monkeypatch.context() as two_nights_ago:
        two_nights_ago.setattr(
            time_range, "time", SimpleNamespace(time=lambda: time.time() - 48 * 3600)
        )
        service.add_session("missed", archived=True)
        cli(f"{SESSIONS} --since 72h")
    service.add_session("missed", updated_at=now - timedelta(hours=36))
    result = cli(f"{SESSIONS} --since 24h {flag}")
    assert f"{now - timedelta(hours=48):%Y-%m-%d}" in result.out
    assert f"{now - timedelta(hours=48):%Y-%m-%d}" not in cli(f"{SESSIONS} --since 24h").out
    assert completions(service) == {'"first"': 1, '"last"': 1} | ({} if flag else {'"missed"': 1})


def test_a_wait_says_what_for_and_for_how_long(service, cli, monkeypatch):
    monkeypatch.setattr("qoder_decisions.bulk._run.runner._NOTICE_AFTER_SECONDS", 0)
    monkeypatch.setattr("qoder_decisions.bulk._run.runner._TICK_SECONDS", 0.05)
    service.inject(503, times=math.inf)
    result = cli(f"{SCORE} --patience 0.6s")
    assert result.code == 4
    assert result.err.count("Waiting for the service: nothing has completed for") == 1
    assert all(said in result.err for said in ("stops after 1 s (--patience)", "status_code=503"))
    assert "0:00:00 left" not in result.err


def test_spending_flags(service, cli):
    write_rows(20)
    sampled = cli(f"{SCORE} --sample 5 --run-id one --out out.csv --with-state")
    assert (sampled.code, "Outside the sample: 15 items" in sampled.out) == (0, True)
    assert "sample" in cli("report a.job").out
    capped = cli(f"{SCORE} --max-evaluations 4")
    assert (capped.code, service.evaluations, "--max-evaluations" in capped.out) == (4, 9, True)
    Path("a.job").unlink()
    assert "used 11 evaluations. It also got 9 replays" in cli(f"{SCORE} --run-id one").out


def test_the_summary_tells_old_failures_from_new(service, cli):
    service.inject("decision_context_too_large")
    assert "Failed in this run: 1. In earlier runs: 0." in cli(SCORE).out
    again = cli(SCORE)
    assert (again.code, "Failed in this run: 0. In earlier runs: 1." in again.out) == (3, True)


async def test_a_listing_that_is_redirected_is_no_finished_job(server, monkeypatch):
    monkeypatch.setenv("QODER_ACCESS_TOKEN", "token")
    server.replies = [replying(301, Location="/elsewhere")]
    result = await asyncio.to_thread(
        start_and_wait, f"{SESSIONS} --since 1h --base-url {server.url}"
    )
    assert (result.returncode, "redirects" in result.stderr) == (2, True)


def start_and_wait(command):
    arguments = [sys.executable, "-m", "qoder_decisions", *command.split()]
    return subprocess.run(arguments, capture_output=True, encoding="utf-8", timeout=60)


def test_a_retry_of_failed_items_that_is_stopped_ends_as_stopped(service, cli):
    write_rows(1)
    service.inject("decision_context_too_large")
    assert cli(SCORE).code == 3
    assert cli(f"{SCORE} --retry-failed --max-evaluations 0").code == 4
    service.inject(401, times=9)
    result = cli(f"{SCORE} --retry-failed")
    assert (result.code, "Stopped:" in result.err) == (4, True)
    assert "run the same command again" in result.out
    assert "Fix those rows" not in result.out


def test_the_next_command_can_be_pasted(service, cli):
    result = cli("score in.csv --rubric rubric.json --job 'my run.job'")
    assert "Next: qoder-decisions report 'my run.job'" in result.out.replace('"', "'")


@pytest.mark.parametrize(
    "command",
    [f"{SCORE} --patience", "report a.job --since", "report a.job --since 1d --against"],
)
def test_a_capital_m_is_refused(cli, command):
    result = cli(f"{command} 3M")
    assert (result.code, "minutes or months" in result.err) == (2, True)


@pytest.mark.parametrize(
    "command",
    [
        f"{SESSIONS} --since 1d --identity ''",
        f"{SESSIONS} --since 1d --identity idn_1,",
        f"{SESSIONS} --since 1d --template=",
        f"{SESSIONS} --since 3M",
        f"{SCORE} --state-columns ' '",
        "score '' --rubric rubric.json --job a.job",
    ],
)
def test_an_empty_or_unclear_value_is_refused(service, cli, command):
    service.add_session("sess_1")
    assert (cli(command).code, service.creates) == (2, 0)


def test_a_job_never_chooses_where_a_token_goes(service, cli, monkeypatch):
    service.add_session("sess_1", ["Hello."])
    assert cli(f"{SESSIONS} --since 1d --out out.csv --with-state").code == 0
    assert "User: Hello." in Path("out.csv").read_text("utf-8")
    monkeypatch.setenv("QODER_FORWARD_BASE_URL", "http://127.0.0.1:1")
    for command in (
        "show a.job",
        "review a.job --out s.csv",
        "export a.job --out o.csv --with-state",
    ):
        refused = cli(command)
        assert (refused.code, "token was not sent" in refused.err) == (2, True)


def test_no_output_can_command_a_terminal(service, cli):
    Path("in.csv").write_text("id,agent,text\n1,a\x9b\u202e,Hello\n", "utf-8")
    cli("score in.csv --rubric rubric.json --job a.job --state-columns text")
    for words in "show", "show --json", "report --by agent --markdown", "report --by agent --json":
        result = cli(f"{words} a.job")
        assert (result.code, {"\x9b", "\u202e"} & set(result.out)) == (0, set())
    assert "\x9b" not in cli("show a.job --\x9b").err


def test_a_baseline_with_no_ids_is_explained(service, cli):
    for name, ms in ("a", 1), ("b", 2):
        Path("in.csv").write_text(f"text,ms\nHello,{ms}\n", "utf-8")
        cli(f"score in.csv --rubric rubric.json --job {name}.job --state-columns text")
    assert "--id-column" in cli("report b.job --baseline a.job").out
