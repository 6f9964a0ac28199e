"""The reference is built from docstrings, so every public name, argument and field needs one."""

import inspect
import re

import attrs
import click
import pytest

from qoder_decisions import AsyncClient, Client
from qoder_decisions.cli._app import app

from ..support import ROOT
from .test_public_api import NOT_BUILT_BY_USERS, modules

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in modules()
    for name in module.__all__
    if name != "__version__" and not module.__name__.endswith(".cli")
}


def is_ours(value):
    return getattr(value, "__module__", "").startswith("qoder_decisions")


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [p.name for p in found if p.kind is not p.VAR_KEYWORD and p.name not in ("self", "cls")]


def without_a_line(names, text):
    public = [name for name in names if not name.startswith("_")]
    return [name for name in public if not re.search(rf"^\s+{name}: \S", text, re.MULTILINE)]


def gaps_of_function(function):
    if not function.__doc__:
        return ["its docstring"]
    return without_a_line(parameters(function), function.__doc__)


def gaps_of_class(cls):
    if not cls.__doc__:
        return ["its docstring"]
    ours = [base for base in cls.__mro__ if is_ours(base)]
    text = "\n".join(base.__doc__ or "" for base in ([AsyncClient] if cls is Client else ours))
    names = list(attrs.fields_dict(cls)) if attrs.has(cls) else []
    if is_ours(cls.__init__) and cls.__name__ not in NOT_BUILT_BY_USERS:
        names += parameters(cls.__init__)
    gaps = without_a_line(names, text)
    foreign = [base for base in cls.__mro__ if not is_ours(base)]
    for name in {name for base in ours for name in vars(base) if not name.startswith("_")}:
        member = getattr(cls, name, None)
        if any(hasattr(base, name) for base in foreign) or name == "model_post_init":
            continue  # A framework defines it, and documents it.
        if isinstance(member, property) and not member.__doc__:
            gaps.append(name)
        elif inspect.isfunction(member) or inspect.ismethod(member):
            gaps += [f"{name}: {gap}" for gap in gaps_of_function(member)]
    return gaps


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_documented(name):
    value = PUBLIC[name]
    assert (gaps_of_class if inspect.isclass(value) else gaps_of_function)(value) == []
    assert f"::: {name.rpartition('.')[0]}\n" in (ROOT / "docs" / "api.md").read_text("utf-8")


def test_every_command_and_flag_has_help():
    for command in app.commands.values():
        options = [p for p in command.params if isinstance(p, click.Option)]
        assert all([command.help, *(option.help for option in options)]), command.name
