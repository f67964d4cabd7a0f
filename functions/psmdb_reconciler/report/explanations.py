"""What each finding means and what to do about it: the one source of `explain`, SARIF's rules and the findings page."""

from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import yaml

from ..model.findings import Code


class Step(NamedTuple):
    text: str
    """Whole sentences, in which code stands between backticks."""
    command: str = ""
    """A shell command. Words in capitals, such as CLUSTER and NAMESPACE, are for the reader to replace."""


class Explanation(NamedTuple):
    code: Code
    topic: str
    meaning: str
    danger: str
    steps: tuple[Step, ...]
    guide: str
    """The page to read, as a path under docs/."""


def explanation_of(code: Code) -> Explanation:
    return explanations()[code]


@cache
def explanations() -> dict[Code, Explanation]:
    """In the order of the findings page, which goes topic by topic."""
    source = files(__package__).joinpath("explanations.yaml").read_text(encoding="utf-8")
    topics = yaml.load(source, Loader=yaml.CSafeLoader if yaml.__with_libyaml__ else yaml.SafeLoader)
    return {
        Code[name]: _explanation(Code[name], topic, entry)
        for topic, entries in topics.items()
        for name, entry in entries.items()
    }


def without_marks(prose: str) -> str:
    """For a terminal, where backticks would only be noise."""
    return prose.replace("`", "")


def as_plain_text(explanation: Explanation) -> str:
    lines = [without_marks(explanation.meaning), f"Danger: {explanation.danger}"]
    for number, step in enumerate(explanation.steps, 1):
        lines += filter(None, (f"{number}. {without_marks(step.text)}", step.command and f"   {step.command}"))
    return "\n".join((*lines, f"Guide: docs/{explanation.guide}"))


def as_markdown(explanation: Explanation, *, guide: str) -> str:
    """`guide` is the guide's name or link, as Markdown. Each paragraph is one line."""
    blocks = [explanation.meaning, f"**Danger:** {explanation.danger}"]
    for number, step in enumerate(explanation.steps, 1):
        blocks += filter(None, (f"{number}. {step.text}", step.command and f"   ```sh\n   {step.command}\n   ```"))
    return "\n\n".join((*blocks, f"**Guide:** {guide}"))


def _explanation(code: Code, topic: str, entry: dict[str, Any]) -> Explanation:
    steps = tuple(Step(step["do"], step.get("run", "")) for step in entry["steps"])
    return Explanation(code, topic, meaning=entry["meaning"], danger=code.value, steps=steps, guide=entry["guide"])
