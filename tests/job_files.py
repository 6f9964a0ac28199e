"""Jobs with known answers, and sheets filled in as a person would."""

import csv
import sqlite3
from contextlib import closing

from qoder_decisions.bulk import Item


def answer_from_state(question, state):
    """An item gets its state's score, and is resolved if that is 1."""
    score = state.get("score", 1)
    return {"completion": score, "resolved": score == 1}.get(question["name"])


def scored_items(scores, prefix="i", **columns):
    """Each of the `columns` is a function of the item's number."""
    return [
        Item(
            f"{prefix}{number}",
            state={"score": score},
            columns={name: cell(number) for name, cell in columns.items()},
        )
        for number, score in enumerate(scores)
    ]


def edit_job(job, *statements):
    with closing(sqlite3.connect(job)) as db, db:
        for statement in statements:
            db.execute(statement)


def fix_the_draw(job):
    """Give a finished job a known salt, so that a test sees the same draw each time."""
    edit_job(job, "UPDATE job SET salt = 'fixed'")


def read_sheet(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_sheet(path, rows, **dialect):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path
