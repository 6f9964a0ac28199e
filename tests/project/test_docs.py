"""The code in the docs, run against the emulator."""

import ast
import asyncio
import inspect
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from qoder_decisions.cli._app import run
from qoder_decisions.cli._sample import add_a_month, add_sample_sessions

from ..support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([\w.]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
NEVER_END = ("qoder-decisions emulate", "qoder-decisions mcp", "qoder-decisions list --follow")


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept") / "demo"
    assert run(["demo", "--keep", str(folder)]) == 0
    return folder


@pytest.mark.no_cover
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(
    page, service, tmp_path, monkeypatch, request, unpaced
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("QODER_SA_KEY", "key")
    add_sample_sessions(service)
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    if "qoder-decisions run" in text:
        add_a_month(service)
    elif page.parent.name != "guides":
        service.answers = {"resolved": True, "completion": 1}
    if page.parent.name == "guides" and "`qoder-decisions demo --keep demo`" in text:
        shutil.copytree(request.getfixturevalue("demo"), "demo")
    for language, name, code in BLOCK.findall(text):
        if name:
            (tmp_path / name).write_text(code, "utf-8")
        if language == "python" and not name.startswith("test_"):
            compiled = compile(code, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if inspect.iscoroutine(result := eval(compiled, names)):
                asyncio.run(result)
        elif language == "sh":
            for line in code.splitlines():
                run_line(line)
    if list(tmp_path.glob("test_*.py")):
        subprocess.run([sys.executable, "-m", "pytest"], check=True)
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


def run_line(line):
    assert "'" not in line, "cmd.exe takes only double quotes"
    match shlex.split(line, comments=True):
        case ["cp", source, target]:
            shutil.copy(source, target)
        case ["qoder-decisions", *words] if not line.startswith(NEVER_END):
            assert run(words) == ("# Exits with 1" in line), line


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
