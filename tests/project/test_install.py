"""The package as users get it: installed elsewhere, from a wheel or from git."""

import os
import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from ..support import ROOT, Review
from .test_docs import BLOCK

ADAPTERS = ["dask", "langchain", "mcp", "openai-agents", "pydantic-ai"]
EXTRAS = ",".join(["cli", "excel", "parquet", *ADAPTERS])
PINS = ROOT / os.environ.get("PINS", "pins.txt")
JOB = """
import asyncio
from qoder_decisions import AsyncClient, Rubric, bulk
rows, rubric = bulk.read_items("in.txt"), Rubric.from_file("rubric.json")
print(asyncio.run(bulk.run_job(AsyncClient(), rows, questions=rubric, job="a.job")).completed)
"""


def sh(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8", timeout=600)
    return result.returncode, result.stdout + result.stderr


def ok(*command, cwd=None):
    code, output = sh(*command, cwd=cwd)
    assert code == 0, output
    return output


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "qoder_decisions", folder / "qoder_decisions")
    for name in "pyproject.toml", "README.md", ".gitignore":
        shutil.copy(ROOT / name, folder)
    ok("git", "init", cwd=folder)
    ok("git", "add", ".", cwd=folder)
    ok(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@invalid",
        "commit",
        "-mtest",
        cwd=folder,
    )
    ok(find_uv_bin(), "build", "-b", PINS, "--python", sys.executable, cwd=folder)
    return {"wheel": next(folder.glob("dist/*.whl")).as_uri(), "git": f"git+{folder.as_uri()}"}


@pytest.mark.parametrize(
    ("source", "extras"), [("git", ""), ("wheel", EXTRAS)], ids=["git, bare", "wheel, with extras"]
)
def test_an_install_runs_the_readme_and_a_job(
    sources, source, extras, service, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    ok(find_uv_bin(), "venv", "--python", sys.executable)
    python, command = ".venv/bin/python", ".venv/bin/qoder-decisions"
    package = f"qoder-decisions[{extras}] @ {sources[source]}"
    ok(find_uv_bin(), "pip", "install", "-c", PINS, "-b", PINS, "--python", python, package)
    assert list(tmp_path.glob(".venv/lib/*/site-packages/qoder_decisions/py.typed"))

    blocks = BLOCK.findall((ROOT / "README.md").read_text("utf-8"))
    assert "dec_" in ok(python, "-c", next(code for kind, _, code in blocks if kind == "python"))
    Review.to_file("rubric.json")
    (tmp_path / "in.txt").write_text("sess_1\nsess_2\n", "utf-8")
    assert ok(python, "-c", JOB) == "2\n"
    if extras:
        assert "30 of 30 completed" in ok(command, "demo", "--keep", "kept")
        return
    code, said = sh(command, "demo")
    assert (code, 'pip install ".[cli]"' in said, "Traceback" in said) == (2, True, False)
    for extra in ADAPTERS:
        module = f"qoder_decisions.integrations.{extra.replace('-', '_')}"
        assert f"needs qoder-decisions[{extra}]" in sh(python, "-c", f"import {module}")[1]


def test_importing_the_package_imports_no_extra():
    code = "import sys, qoder_decisions.bulk, qoder_decisions.integrations; print(*sys.modules)"
    extras = {"agents", "click", "dask", "jinja2", "langchain_core", "mcp", "pydantic", "rich"}
    extras |= {"pandas", "pyarrow", "python_calamine", "xlsxwriter"}
    assert not extras & set(ok(sys.executable, "-c", code).split())


def test_type_checkers_know_the_answers():
    sample = "tests/project/typed_usage.py"
    assert "Success" in ok(sys.executable, "-m", "mypy", "--strict", sample, cwd=ROOT)
    assert "0 errors" in ok(
        sys.executable, "-m", "pyright", "--pythonpath", sys.executable, sample, cwd=ROOT
    )
