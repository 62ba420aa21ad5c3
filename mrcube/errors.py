"""Errors whose message is meant for the user: it names the cause and the way out."""

import difflib
import errno
from collections.abc import Iterable


class Error(Exception):
    """The root of every error that mrcube raises on purpose."""


class DefinitionError(Error):
    """The definition or a setting is wrong."""


class SourceError(Error):
    """The source cannot be read as the definition describes it."""


class CutInsideQuotes(SourceError):
    """A text file was cut into chunks in the middle of a quoted value."""


class BuildError(Error):
    """A step of the build failed."""


class StorageError(Error):
    """The cube's files are missing, damaged or in the way."""


class QueryError(Error):
    """The SQL is wrong, or the cube cannot answer it exactly."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "unknown name": the nearest known one, or the choices."""
    spellings = {choice.lower(): choice for choice in known}
    ending = [choice for choice in spellings if choice.endswith(f"/{name.lower()}")]
    if nearest := ending or difflib.get_close_matches(name.lower(), spellings, n=1):
        return f"Did you mean {spellings[nearest[0]]!r}?"
    choices = list(spellings.values())
    return f"Choose from: {', '.join(choices[:30])}{', ...' if choices[30:] else '.'}"


def explain(error: OSError) -> str:
    full = error.errno in (errno.ENOSPC, errno.EDQUOT)
    advice = "Free some space" if full else "Check that the place exists and that you may use it"
    return f"{str(error).strip().rstrip('.')}. {advice}, and run this again."
