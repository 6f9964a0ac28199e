"""Every public name, argument and flag. A line may go if the changelog gives its upgrade step."""

import importlib
import inspect
import pkgutil
import typing

import click

import qoder_decisions
from qoder_decisions.cli._app import app
from qoder_decisions.testing import Emulator

from ..support import ROOT

NOT_BUILT_BY_USERS = ("BlockingPaginator", "InputFile", "Paginator", "TokenProvider")


def modules():
    found = pkgutil.walk_packages(qoder_decisions.__path__, "qoder_decisions.")
    names = [module.name for module in found if "._" not in module.name]
    return [qoder_decisions, *map(importlib.import_module, names)]


def arguments(name, function):
    yield name
    for position, p in enumerate(inspect.signature(function).parameters.values()):
        if typing.get_origin(p.annotation) is typing.Unpack:
            [keywords] = typing.get_args(p.annotation)
            yield from (f"{name}({key}=)" for key in keywords.__annotations__)
        elif p.name != "self" and not p.name.startswith("_"):
            place = f"{position}: " if p.kind is p.POSITIONAL_OR_KEYWORD else ""
            optional = p.default is not p.empty or p.kind is p.VAR_KEYWORD
            yield f"{name}({place}{p.name}{'=' * optional})"


def members(name, cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("qoder_decisions")]
    if issubclass(cls, Exception):
        yield from (f"{name} is a {base.__name__}" for base in cls.__mro__[1:-3])
    elif cls.__name__ not in NOT_BUILT_BY_USERS:
        yield from arguments(name, cls.__init__)
    fields = [field for base in ours for field in inspect.get_annotations(base)]
    if issubclass(cls, Exception) or cls is Emulator:  # These set theirs as they are made.
        fields += vars(cls() if cls is Emulator else cls("message"))
    yield from (f"{name}.{field}" for field in fields if not field.startswith("_"))
    for attribute in {a for base in ours for a in vars(base) if not a.startswith(("_", "model_"))}:
        value = getattr(cls, attribute)
        if inspect.isroutine(value) and callable(value):
            yield from arguments(f"{name}.{attribute}", value)
        else:
            yield f"{name}.{attribute}"


def surface():
    for module in modules():
        for name in module.__all__:
            value = getattr(module, name)
            name = f"{module.__name__}.{name}".removeprefix("qoder_decisions.")
            yield name
            if inspect.isclass(value):
                yield from members(name, value)
            elif callable(value):
                yield from arguments(name, value)
    for name, command in app.commands.items():
        for parameter in command.params:
            flags = parameter.opts if isinstance(parameter, click.Option) else [parameter.name]
            yield from (f"qoder-decisions {name} {flag}" for flag in flags)


def test_the_public_api_is_as_listed():
    assert set(surface()) == set(
        (ROOT / "tests/data/public-api.txt").read_text("utf-8").splitlines()
    )


if __name__ == "__main__":  # Renews the list: python -m tests.project.test_public_api
    listed = ROOT / "tests/data/public-api.txt"
    lines = set(surface())
    listed.write_text("".join(f"{line}\n" for line in sorted(lines)), "utf-8")
