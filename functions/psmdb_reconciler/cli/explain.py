"""The manual of one finding. It reads no cluster."""

import re
from itertools import groupby

import click
from click.shell_completion import CompletionItem

from ..model.findings import Code
from ..model.spelling import nearest
from ..report.explanations import Explanation, explanation_of, explanations, without_marks
from ..report.explanations_of_alerts import CODES_OF_ALERTS
from .render import paragraph, say
from .stop import Stop

_LABEL_WIDTH = 9
_MOST_SUGGESTED = 5
_PLACEHOLDER = re.compile("[A-Z]{3}")
_DOCTOR = "psmdb-reconciler doctor CLUSTER -n NAMESPACE"


def _completions(_context: click.Context, _argument: click.Parameter, begun: str) -> list[CompletionItem]:
    return [CompletionItem(code.name) for code in Code if code.name.lower().startswith(begun.lower())]


@click.command()
@click.argument("code", required=False, shell_complete=_completions)
def explain(code: str | None) -> None:
    """Say what a finding means, why it is dangerous, and what to do. It needs no cluster.

    CODE is a finding's code, in any letter case. Without one it lists every code.

    \b
      psmdb-reconciler explain LoginRejected
      psmdb-reconciler explain

    It exits 2 if there is no such code.
    """
    if code is None:
        _print_all()
        return
    wanted = code.lower().replace("-", "").replace("_", "")
    if known := next((one for one in Code if one.name.lower() == wanted), None):
        _print(explanation_of(known))
    elif alert := next((name for name in CODES_OF_ALERTS if name.lower() == wanted), None):
        _print_alert(alert)
    else:
        raise Stop(_no_such_code(code, wanted))


def _no_such_code(code: str, wanted: str) -> str:
    names = [*Code.__members__, *(CODES_OF_ALERTS if wanted.startswith("psmdb") else ())]
    containing = [name for name in names if wanted and wanted in name.lower()]
    similar = list(dict.fromkeys((*containing, *nearest(wanted, names, most=3))))[:_MOST_SUGGESTED]
    hint = f"; did you mean {' or '.join(similar)}?" if similar else "."
    return f"there is no code {code}{hint} With no argument, explain lists every code."


def _labelled(label: str, prose: str, *commands: str) -> None:
    click.echo()
    paragraph(label, without_marks(prose), *commands, indent=0, label_width=_LABEL_WIDTH)


def _print(explanation: Explanation) -> None:
    click.echo(explanation.code.name)
    _labelled("Meaning:", explanation.meaning)
    _labelled("Danger:", explanation.danger)
    click.echo("\nSteps:")
    for number, step in enumerate(explanation.steps, 1):
        click.echo()
        paragraph(f"{number}.", without_marks(step.text), indent=2, label_width=3)
        paragraph("", "", step.command, indent=7, label_width=0)
    if any(_PLACEHOLDER.search(step.command) for step in explanation.steps):
        _labelled(
            "Note:", "Replace the words in capitals, such as CLUSTER. doctor prints commands with your own names."
        )
    _labelled("Guide:", f"docs/{explanation.guide}")


def _print_all() -> None:
    for topic, group in groupby(explanations().values(), key=lambda explanation: explanation.topic):
        click.echo(f"{topic}\n")
        for explanation in group:
            first_sentence = explanation.meaning.partition(". ")[0].removesuffix(".")
            paragraph(explanation.code.name, f"{without_marks(first_sentence)}.", indent=2, label_width=28)
        click.echo()
    say("For the whole meaning, the danger and the steps of one code:", "psmdb-reconciler explain CODE")


def _print_alert(alert: str) -> None:
    codes = CODES_OF_ALERTS[alert]
    say(f"{alert} is an alert, and not a finding's code. Its runbook is docs/reference/alerts.md#{alert.lower()}.")
    click.echo()
    say("This names the findings of the cluster that the alert is about, and the next step for each:", _DOCTOR)
    if len(codes) == 1:
        click.echo("\nThe alert fires for this finding:\n")
        _print(explanation_of(codes[0]))
    elif codes:
        click.echo()
        say("The alert fires for these findings:", *(f"psmdb-reconciler explain {code.name}" for code in codes))
