"""The statements that open a report, the README and a paper's page of the manual.

A statement is a function of a study's runs and verdicts that returns sentences of Markdown. They
are written out for what the recorded runs show, and only their numbers are computed. So each first
checks that the runs bear it out.
"""

import contextlib
from collections.abc import Callable, Sequence

from experiments.report import wording
from experiments.report.results import Missing, Results
from experiments.report.verdicts import Groups

Statement = Callable[[Results, Groups], str]


class NotBorneOut(Exception):
    """The runs say something other than a statement does."""


def require(condition: object, what: str) -> None:
    """Raises `NotBorneOut` unless the condition holds. `what` says what the statement relies on."""
    if not condition:
        raise NotBorneOut(f"a summary says that {what}, but its runs do not: reword it")


def require_verdict(judged: Groups, claim: str, verdict: str) -> None:
    require(judged.verdict(claim) == verdict, f"the verdict on “{claim}” is “{verdict}”")


def whole(statements: Sequence[Statement], results: Results, judged: Groups) -> str:
    """Returns every statement as a Markdown list, or raises `NotBorneOut` or `Missing`."""
    return "\n".join(f"- {statement(results, judged)}" for statement in statements)


def borne_out(statements: Sequence[Statement], results: Results, judged: Groups) -> str:
    """Returns the statements that these runs bear out, and says how many are left out."""
    lines = []
    for statement in statements:
        with contextlib.suppress(NotBorneOut, Missing):
            lines.append(whole([statement], results, judged))
    if left_out := len(statements) - len(lines):
        lines.append(
            f"- Our summary of this paper has {wording.count(len(statements), 'statement')}. "
            f"These runs differ from {left_out} of them or are too few to tell, so "
            "[read their verdicts](#verdicts)."
        )
    return "\n".join(lines)
