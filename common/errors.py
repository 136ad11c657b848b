"""Errors that a user can put right. The command line prints them without a traceback."""


class UserError(ValueError):
    """Bad input, or a run that cannot go on. The message names the file, flag or term."""


class ConfigError(UserError):
    """A config field holds a value that it cannot take."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(field, problem)
        self.field = field
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.field} {self.problem}"
