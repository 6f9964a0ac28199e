"""The `ask`, `get` and `list` commands."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO

import click
from click.core import ParameterSource
from rich.table import Table

from ..._client import AsyncClient
from ..._questions import Question, choice
from ..._records import Answer, Decision
from ..._report.words import EMULATED, printable
from ..._rubric import Questions, Rubric
from ..._wire.encoding import strip_control as stripped
from ..._wire.encoding import unique_keys
from ...bulk._columns import as_text
from .._options import FILE, GroupedCommand, from_zero, repeatable, switch, with_client
from .._output import console, is_output_closed, print_json, print_line

_json = switch("--json", "as_json", help="Print the service's JSON.")


@click.command(cls=GroupedCommand)
@click.argument("question", required=False)
@repeatable("--choice", "choices", help="An answer to offer; repeatable.")
@click.option("--rubric", type=FILE, help="A file of questions, in place of QUESTION.")
@click.option("--text", help="The text to evaluate; - is standard input.")
@click.option("--state", metavar="JSON", help="The JSON object to evaluate.")
@click.option(
    "--state-file", type=click.File("rb"), help="The same from a file; - is standard input."
)
@click.option("--session", metavar="ID", help="The Session to evaluate.")
@click.option("--key", help="The idempotency key. The same key gives the same Decision.")
@switch("--strip-control", help="Remove terminal codes from the state.")
@_json
@with_client
def ask(
    client: AsyncClient,
    question: str | None,
    choices: tuple[str, ...],
    rubric: str | None,
    text: str | None,
    state: str | None,
    state_file: BinaryIO | None,
    session: str | None,
    key: str | None,
    strip_control: bool,
    as_json: bool,
) -> None:
    """Ask one QUESTION, or a rubric's questions. Without --choice, the answer is yes or no."""
    if bool(rubric) == bool(question) or (rubric and choices):
        raise click.UsageError("Give either a QUESTION or --rubric.")
    if len(choices) == 1:
        raise click.UsageError("Give --choice once for each answer, and at least twice.")
    if [text, state, state_file, session].count(None) != 3:
        raise click.UsageError("Give one of --text, --state, --state-file and --session.")
    if session and strip_control:
        raise click.UsageError("--strip-control applies to a state, and not to --session.")
    questions: Questions
    if rubric:
        questions = Rubric.from_file(rubric)
    else:
        questions = [choice(str(question), choices or (True, False), name="answer")]
    if text == "-":
        text = click.open_file("-", encoding="utf-8-sig", errors="surrogateescape").read()
    judged = None if text is None else {"text": text}
    if state or state_file:
        judged = _parsed(state_file.read() if state_file else str(state))
    if strip_control:
        judged = stripped(judged)
    decision = asyncio.run(
        client.create(questions=questions, state=judged, session_id=session, idempotency_key=key)
    )
    _show(decision, as_json)


@click.command(cls=GroupedCommand)
@click.argument("decision_id")
@switch("--wait", help="Wait until it has ended.")
@_json
@with_client
def get(client: AsyncClient, decision_id: str, wait: bool, as_json: bool) -> None:
    """Show one Decision."""
    verb = client.wait if wait else client.retrieve
    _show(asyncio.run(verb(decision_id)), as_json)


@click.command("list", cls=GroupedCommand)
@click.option("--session", metavar="ID", help="Only this Session's.")
@click.option("--after", metavar="ID", help="Start after this Decision.")
@from_zero("--limit", default=20, help="At most N.")
@switch("--follow", help="Print new Decisions as they end, until Ctrl-C.")
@switch("--json", "as_json", help="Print one JSON record a line.")
@with_client
def list_decisions(
    client: AsyncClient,
    session: str | None,
    after: str | None,
    limit: int,
    follow: bool,
    as_json: bool,
) -> None:
    """List Decisions, newest first.

    With --follow, new ones are printed oldest first, from just after --after if it is given.
    It then stops only at a --limit that you give.
    """
    if follow:
        source = click.get_current_context().get_parameter_source("limit")
        most = math.inf if source is ParameterSource.DEFAULT else limit
        with suppress(KeyboardInterrupt):
            asyncio.run(_follow(client.follow(after, session), most, as_json))
        return
    decisions: list[Decision] = []

    async def collect() -> None:
        async for decision in client.list(session_id=session, after_id=after, max_items=limit):
            if as_json:
                print_json(decision.raw, indent=None)
            else:
                decisions.append(decision)

    asyncio.run(collect())
    if not as_json:
        _table(("Decision", "Created", "Status", "Answers"), list(map(_row, decisions)), decisions)


async def _follow(decisions: AsyncIterator[Decision], most: float, as_json: bool) -> None:
    printed = 0
    while printed < most and not is_output_closed():
        decision = await anext(decisions)
        if as_json:
            print_json(decision.raw, indent=None)
        else:
            print_line("  ".join(_row(decision)))
        printed += 1


def _row(decision: Decision) -> tuple[str, ...]:
    return decision.id, str(decision.created_at or "")[:19], decision.status, _brief(decision)


def _parsed(source: str | bytes) -> Any:
    try:
        return json.loads(source, object_pairs_hook=unique_keys)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(
            f"The state is not JSON: {error}. For plain text, use --text."
        ) from None


def _show(decision: Decision, as_json: bool) -> None:
    if as_json:
        print_json(decision.raw)
        return
    about = f", about {decision.session_id}" if decision.session_id else ""
    print_line(f"{decision.id}: {decision.status}{about}", "bold")
    if decision.error:
        print_line(f"{decision.error.code}: {decision.error.message}", "red")
    pairs = zip(decision.questions, decision.answers, strict=False)
    rows = [(q.name or "", q.instructions, _format_answer(q, answer)) for q, answer in pairs]
    _table(("Name", "Question", "Answer"), rows, [decision])


def _format_answer(question: Question[Any], answer: Answer) -> str:
    labels = [f" ({level.label})" for level in question.levels if level.score == answer.score]
    return (as_text(answer.result) or f"({answer.type})") + "".join(labels)


def _brief(decision: Decision) -> str:
    if decision.error:
        return decision.error.code or ""
    return ", ".join(f"{a.name or n}={as_text(a.result)}" for n, a in enumerate(decision.answers))


def _table(header: tuple[str, ...], rows: Sequence[Sequence[str]], shown: list[Decision]) -> None:
    table = Table(*header, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    table.columns[0].no_wrap = True
    for row in rows:
        table.add_row(*map(printable, row))
    if rows:
        console().print(table)
    if not shown:
        print_line("There are no Decisions.")
    if any(decision.emulated for decision in shown):
        print_line(EMULATED, "yellow")


COMMANDS = ask, get, list_decisions
