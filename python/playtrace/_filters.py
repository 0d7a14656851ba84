"""The filters that choose steps. They are the command line's, as `docs/subsets.md` lists them."""

import datetime
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from ._arguments import PathLike, names
from ._native import Error

Names = str | Iterable[str] | None
Dates = str | datetime.date | Iterable[str | datetime.date] | None


class Filters(TypedDict, total=False):
    """A step is chosen if it has a value of every list that is given, and none of a `skip_` list."""

    games: Names
    builds: Names
    testers: Names
    dates: Dates
    splits: Names
    modes: Names
    screens: Names
    tasks: Names
    flags: Names
    skip_games: Names
    skip_builds: Names
    skip_testers: Names
    skip_dates: Dates
    skip_splits: Names
    skip_modes: Names
    skip_screens: Names
    skip_tasks: Names
    skip_flags: Names
    from_: PathLike | None
    """A Parquet or CSV file of spans. The underscore is there because `from` is a keyword."""


def selection(filters: Filters) -> dict[str, Any]:
    """Returns the filters that are set, in the form that the native half reads."""
    chosen: dict[str, Any] = {}
    given_filters: dict[str, Any] = dict(filters)
    for name, given in given_filters.items():
        if name not in Filters.__annotations__:
            known = ", ".join(Filters.__annotations__)
            raise TypeError(f"there is no argument {name!r}; the filters are {known}")
        if given is None:
            continue
        if name == "from_":
            chosen["from"] = os.path.abspath(given)
        elif values := _texts(given):
            chosen[name] = values
        elif not name.startswith("skip_"):
            raise Error(f"{name} is empty, so no step would be chosen; name some, or give None")
    return chosen


def _texts(given: Any) -> list[str]:
    """One value is taken for a list of one, and a name that maps to `False` is left out."""
    if isinstance(given, Mapping):
        given = names(given)
    is_one = isinstance(given, str) or not isinstance(given, Iterable)
    return [str(value) for value in ([given] if is_one else given)]
