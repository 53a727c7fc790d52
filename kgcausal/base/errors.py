"""The errors that bad input raises. The command line prints them without a traceback."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from numbers import Integral


class KgcausalError(ValueError):
    """Bad input. The message names the cause."""


class DataError(KgcausalError):
    """A table or file cannot be used as it is."""


class NoRowsError(DataError):
    """A table has its header and nothing else."""


class UnknownIdError(KgcausalError, LookupError):
    """A user, item or attribute is not in the graph."""


class EditError(KgcausalError):
    """An edit is malformed or does not fit the graph."""


class ModelFileError(KgcausalError):
    """A saved model is missing, damaged or too new."""


class ScoreError(KgcausalError):
    """A model gave scores that cannot be ranked."""


class EndpointError(KgcausalError):
    """A model's endpoint did not answer, or refused."""


class CallLimitError(KgcausalError):
    """An outside model has been called as often as it may be."""


class TrainingError(KgcausalError):
    """Training could not produce a usable model."""


class WorkerError(RuntimeError):
    """A worker process died. The input is not to blame."""


def check_count(name: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise KgcausalError(f"{name} must be a whole number of at least {minimum}, not {value!r}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise KgcausalError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


@contextmanager
def needing_extra(name: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise KgcausalError(
            f"{error.name} is missing: install kgcausal with its extra `{name}`, "
            f'as with pip install ".[{name}]" in a clone'
        ) from None
