"""The commands. None of them imports another."""

from . import decisions, demo, export, mcp, report, review, score, serve

COMMANDS = (
    decisions.ask,
    decisions.get,
    decisions.list_decisions,
    demo.demo,
    export.export,
    mcp.mcp,
    report.report,
    review.review,
    score.score,
    serve.emulate,
)
