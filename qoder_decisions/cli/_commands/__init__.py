"""The commands. None of them imports another."""

from . import decisions, demo, export, forget, mcp, report, review, score, serve, show

COMMANDS = (
    decisions.ask,
    decisions.get,
    decisions.list_decisions,
    demo.demo,
    export.export,
    forget.forget,
    mcp.mcp,
    report.report,
    review.review,
    score.score,
    serve.emulate,
    show.show,
)
