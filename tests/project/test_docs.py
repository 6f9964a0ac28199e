"""The code in the docs, run against the emulator."""

import ast
import asyncio
import inspect
import re
import shlex
import sys

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from ..support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([\w.]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
NEVER_END = ("qoder-decisions emulate", "qoder-decisions mcp", "qoder-decisions list --follow")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
async def test_a_pages_code_runs_and_its_links_lead_somewhere(page, service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QODER_SA_KEY", "key")
    service.add_session("sess_1")
    service.answers = {"resolved": True, "completion": 1}
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for language, name, code in BLOCK.findall(text):
        if name:
            (tmp_path / name).write_text(code, "utf-8")
        if language == "python" and name.startswith("test_"):
            process = await asyncio.create_subprocess_exec(sys.executable, "-m", "pytest", name)
            assert await process.wait() == 0
        elif language == "python":
            compiled = compile(code, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(result := await asyncio.to_thread(eval, compiled, names)):
                await result
        elif language == "sh":
            for line in code.replace("\\\n", "").splitlines():
                if line.startswith("qoder-decisions") and not line.startswith(NEVER_END):
                    assert await command(line) == 0, line
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


async def command(line):
    words = shlex.split(line, comments=True)[1:]
    process = await asyncio.create_subprocess_exec(sys.executable, "-m", "qoder_decisions", *words)
    return await process.wait()


async def test_the_opentelemetry_example_gives_spans_and_metrics(service, monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED")  # These providers export only to memory.
    spans, reader, tracers = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
    tracers.add_span_processor(SimpleSpanProcessor(spans))
    monkeypatch.setattr("opentelemetry.trace.get_tracer", tracers.get_tracer)
    monkeypatch.setattr("opentelemetry.metrics.get_meter", MeterProvider([reader]).get_meter)
    service.inject("decision_timeout")
    [(_, _, code), *_] = BLOCK.findall((ROOT / "docs" / "monitoring.md").read_text("utf-8"))
    await eval(compile(code, "monitoring.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), {})
    [span] = spans.get_finished_spans()
    assert (span.attributes["outcome"], span.end_time > span.start_time) == ("completed", True)
    duration, evaluations = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    assert (duration.data.data_points[0].count, evaluations.data.data_points[0].value) == (1, 2)
