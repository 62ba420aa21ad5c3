"""Every aggregate function by its SQL name, and the reading of a call to one."""

import re
from collections.abc import Callable, Sequence

from mrcube.errors import DefinitionError, suggest
from mrcube.measures import count, distinct, extremes, hll, quantile, spread, top, total
from mrcube.measures.base import Measure, split_arguments

FUNCTIONS: dict[str, Callable[[Sequence[str]], Measure]] = {
    "count": count.count,
    "sum": total.total,
    "avg": total.average,
    "min": extremes.minimum,
    "max": extremes.maximum,
    "count distinct": distinct.count_distinct,
    "approx_count_distinct": hll.approx_count_distinct,
    "approx_quantile": quantile.approx_quantile,
    "top_n": top.top_n,
    "stddev": spread.spread(lost=1, root=True),
    "stddev_pop": spread.spread(lost=0, root=True),
    "variance": spread.spread(lost=1, root=False),
    "var_pop": spread.spread(lost=0, root=False),
}

SYNONYMS = {
    "mean": "avg",
    "count_star": "count",
    "stddev_samp": "stddev",
    "var_samp": "variance",
}

# For exact functions, the measure that estimates each and how a query asks for that.
APPROXIMATIONS = {
    "count distinct": ("approx_count_distinct", "approx_count_distinct({0})"),
    **dict.fromkeys(
        ["median", "quantile", "quantile_cont", "quantile_disc"],
        ("approx_quantile", "approx_quantile({0}, {1})"),
    ),
}

_CALL = re.compile(r"\s*(\w+)\s*\(\s*(distinct\b)?(.*)\)\s*", re.IGNORECASE | re.DOTALL)


def parse(sql: str) -> Measure:
    """The measure that a definition writes as `function(arguments)`."""
    if not (call := _CALL.fullmatch(sql)) or (arguments := split_arguments(call[3])) is None:
        raise DefinitionError(
            f"{sql!r} is not one aggregate call, such as sum(price * quantity). "
            "Store each aggregate as a measure, and combine them in the query. Inside {braces}, "
            "quote a call that has commas."
        )
    function = SYNONYMS.get(call[1].lower(), call[1].lower()) + (" distinct" if call[2] else "")
    if function not in FUNCTIONS:
        raise DefinitionError(f"{function!r} is not a measure. {suggest(function, FUNCTIONS)}")
    return FUNCTIONS[function](arguments)
