"""Run the benchmarks and print a Markdown table. Exit 1 if a limit is missed."""

import argparse
import gc
import os
import platform
import resource
import sys
from pathlib import Path

from . import chart, cpu, faults, flight, history, imports, pacing, reading, report, scale, services

DEFAULT = {
    "cpu": cpu.run,
    "flight": flight.run,
    "imports": imports.run,
    "pacing": pacing.run,
    "random": services.run_random,
    "services": services.run,
    "queues": services.run_queues,
    "scale": scale.run,
    "reading": reading.run,
    "report": report.run,
    "history": history.run,
    "alarm": history.run_alarm,
    "faults": faults.run,
}
CHARTS = {"cpu": chart.draw_cpu, "random": chart.draw_capacity}
ALL = DEFAULT | {"million": scale.run_million}


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(ALL)}; all but the last")
    parser.add_argument("--chart", type=Path, help="draw cpu or random into this image")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(ALL):
        parser.error(f"there is no benchmark named {unknown.pop()}")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}\n")
    print("| Measure | Median | Range | Limit |\n|---|---|---|---|")
    missed = False
    for name in arguments.names or DEFAULT:
        gc.collect()
        gc.freeze()  # So that none pays for collecting what another has imported or left.
        figures = ALL[name]()
        print(*(figure.row() for figure in figures), sep="\n", flush=True)
        missed |= not all(figure.is_met for figure in figures)
        if name in CHARTS and arguments.chart:
            CHARTS[name](figures, arguments.chart)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
