"""python -m tests.simulation run | replay. docs/contributing/simulation.md explains both."""

import gc
import json
import os
import random
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click

from tests.simulation import traces
from tests.simulation.machine import STEPS_IN_A_RUN
from tests.simulation.product.lookup import modules
from tests.simulation.survey import Survey, survey

_RUNS_IN_A_BATCH = 4
_DETAILS = ("step", "flag", "annotation", "command")


@click.group()
def main():
    pass


@main.command()
@click.option("--steps", default=20_000, show_default=True, help="Go on until at least this many have run.")
@click.option("--seed", type=int, help="That of the first run; the next runs count on from it. By default a fresh one.")
@click.option("--jobs", default=os.cpu_count(), help="By default, one for each core.")
@click.option("--shrink/--no-shrink", default=True, help="Shorten the trace of each kind of violation.")
@click.option("--traces", "directory", default="build/simulation", type=Path, show_default=True)
def run(steps, seed, jobs, shrink, directory):
    """Takes random steps, and reports each kind of violation. Exit 1 if there is one."""
    first = seed = random.randrange(10**9) if seed is None else seed
    click.echo(f"From seed {first}", err=True)
    total = Survey()
    modules()
    # The collector would otherwise go through all that was imported, again and again.
    gc.freeze()
    gc.set_threshold(20_000)
    with ProcessPoolExecutor(jobs) as pool:
        while total.steps < steps:
            seeds = range(seed, seed := seed + -(-(steps - total.steps) // STEPS_IN_A_RUN))
            batches = [seeds[start : start + _RUNS_IN_A_BATCH] for start in range(0, len(seeds), _RUNS_IN_A_BATCH)]
            for part in pool.map(survey, batches):
                for kind in sorted(part.broken.keys() - total.broken.keys()):
                    found = part.examples[kind]
                    _save(directory, kind, found.seed, found.trace)
                    click.echo(f"Seed {found.seed} breaks {kind}\n  {found.words}", err=True)
                total.add(part)
        _print_figures(total, first, seed - 1)
        kinds = sorted(total.examples)
        found = [total.examples[kind].trace for kind in kinds]
        for kind, trace in zip(kinds, pool.map(traces.shrunk, found, kinds) if shrink else found, strict=True):
            _print_violation(total, kind, trace, directory)
    click.echo(f"\n{len(kinds)} kinds of violation." if kinds else "\nNo invariant was broken.")
    sys.exit(bool(kinds))


def _print_figures(total, first, last):
    click.echo(f"{total.steps:,} steps in {total.runs:,} runs, from seeds {first} to {last}.")
    click.echo(f"{total.seconds * 1000 / total.steps:.1f} ms of processor time a step. Reached:")
    for name, count in sorted(total.reached.items()):
        if not name.startswith(_DETAILS):
            click.echo(f"{count:9,}  {name}")


def _save(directory, kind, seed, trace):
    file = directory / (re.sub(r"\W+", "-", kind) + ".json")
    directory.mkdir(parents=True, exist_ok=True)
    file.write_text(traces.to_text({"breaks": kind, "seed": seed} | trace))
    return file


def _print_violation(total, kind, trace, directory):
    example = total.examples[kind]
    file = _save(directory, kind, example.seed, trace)
    click.echo(f"\n{kind} (in {total.broken[kind]} runs, such as seed {example.seed})\n  {example.words}\n  {file}")
    if len(trace["steps"]) <= 12:
        click.echo("\n".join(f"    {json.dumps(line)}" for line in (trace["shape"], *trace["steps"])))


@main.command()
@click.argument("files", nargs=-1, type=Path)
@click.option("--verbose", "-v", is_flag=True, help="Print every write, and all that the product says.")
@click.option("--shrink", is_flag=True, help="Shorten each trace first, in its file.")
def replay(files, verbose, shrink):
    """Takes the steps of these traces again. Exit 1 if one breaks an invariant."""
    broken = False
    for file in files:
        trace = json.loads(file.read_text())
        if shrink:
            trace |= traces.shrunk(trace, trace["breaks"])
            file.write_text(traces.to_text(trace))
            click.echo(traces.to_text(trace))
        # A command's own output is captured meanwhile.
        simulation = traces.replay(trace, narrate=(lambda line: print(line, file=sys.__stdout__)) if verbose else None)
        click.echo(f"{file}: {'broken' if simulation.violations else 'holds'}")
        for kind, words in {violation.kind: violation.words for violation in simulation.violations}.items():
            broken = True
            click.echo(f"  {kind}: {words}")
    sys.exit(broken)


if __name__ == "__main__":
    main()
