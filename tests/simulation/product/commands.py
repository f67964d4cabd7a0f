"""The product's commands, run as a person runs them."""

import json
from functools import cache
from typing import NamedTuple

import click
import yaml
from click.testing import CliRunner

from tests.simulation.product.lookup import find
from tests.simulation.product.process import Process
from tests.simulation.product.seams import CONTEXT, KUBECONFIG

_READERS = ("doctor", "report", "status", "wait", "seal", "unseal")


class Outcome(NamedTuple):
    code: int | None
    """None where it was killed."""
    stdout: str = ""
    stderr: str = ""
    disturbed: bool = True

    def clusters(self, namespace):
        """From -o json."""
        printed = json.loads(self.stdout or "{}").get("clusters", ())
        return [cluster for cluster in printed if cluster["namespace"] == namespace]


def main():
    return find("main", "cli.main")


@cache
def options_of(name):
    """Each spelling of each option, with its first."""
    parameters = main().get_command(None, name).params
    options = (parameter for parameter in parameters if isinstance(parameter, click.Option) and not parameter.hidden)
    return {word: option.opts[0] for option in options for word in (*option.opts, *option.secondary_opts)}


def offers(name, arguments):
    """An earlier release lacks some commands and flags."""
    if main().get_command(None, name) is None:
        return False
    return all(word in options_of(name) for word in arguments if word.startswith("-"))


@cache
def gate_manifests():
    return list(yaml.safe_load_all(CliRunner().invoke(main(), ["gate"]).stdout))


def run_as_printed(simulation, name, *arguments):
    simulation.reached[f"command {name}"] += 1
    simulation.reached.update(f"flag {name} {options_of(name)[word]}" for word in arguments if word in options_of(name))
    process = Process(name, arguments, may_write=name not in _READERS and "--dry-run" not in arguments)
    with simulation.running(process):
        result = CliRunner().invoke(main(), [name, *arguments], input="y\n" * 3, catch_exceptions=False)
        # unseal prints Secrets, to anything but a terminal.
        simulation.said(f"the output of {name}", result.stderr if name == "unseal" else result.output)
        return Outcome(result.exit_code, result.stdout, result.stderr, process.disturbed)
    return Outcome(None)


def run(simulation, site, name, *arguments):
    scope = () if "-A" in arguments else ("-n", site.namespace)
    return run_as_printed(simulation, name, *arguments, *scope, "--kubeconfig", KUBECONFIG, "--context", CONTEXT)
