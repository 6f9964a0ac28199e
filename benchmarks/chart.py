"""The charts of the docs."""

from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure as Canvas

from .common import Figure

_PANELS = {
    "CPU for one create (µs)": ("create, vendor", "create, plain aiohttp", "create, typed"),
    "CPU for one listed record (µs)": (
        "listed record, vendor",
        "listed record, plain aiohttp",
        "listed record",
    ),
}


def draw_cpu(figures: Iterable[Figure], path: Path) -> None:
    medians = {figure.name: figure.median for figure in figures}
    canvas = Canvas(figsize=(9, 2), layout="constrained")
    for axes, (title, names) in zip(canvas.subplots(1, 2), _PANELS.items(), strict=True):
        values = [medians[f"CPU, {name}"] for name in names]
        labels = "qca-sdk", "plain aiohttp", "qoder-decisions"
        bars = axes.barh(labels, values, color=["#b9c1cd", "#b9c1cd", "#2f74d0"])
        axes.bar_label(bars, [f"{v:,.{int(v < 100)}f}" for v in values], padding=4)
        axes.set(title=title, xlim=(0, max(values) * 1.2), xticks=[])
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    canvas.savefig(path, dpi=110)


def draw_capacity(figures: Iterable[Figure], path: Path) -> None:
    used = sorted(next(iter(figures)).samples)
    canvas = Canvas(figsize=(9, 2.6), layout="constrained")
    axes = canvas.subplots()
    axes.fill_between(range(1, len(used) + 1), used, step="mid", color="#2f74d0")
    axes.axhline(100, color="#596579", linewidth=0.8, linestyle="--")
    axes.set(xlim=(1, len(used)), ylim=(0, 120), ylabel="Capacity used (%)")
    axes.set_xlabel(f"{len(used)} random services, from the worst to the best")
    axes.spines[["top", "right"]].set_visible(False)
    canvas.savefig(path, dpi=110)
