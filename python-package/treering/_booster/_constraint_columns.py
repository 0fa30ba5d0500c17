"""Which columns the positions in a Booster's constraints count.

They count those of the first training after the constraint was set. A Booster keeps its parameters,
so a later training with the columns in another order would otherwise constrain other features.
"""

from collections.abc import Mapping
from typing import Any

from .. import _core
from .._data._column_order import is_reordering
from ..matrix import DMatrix
from . import _parameters

ConstraintColumns = Mapping[str, list[str]]
"""By the name of the parameter."""

_CONSTRAINTS = ("monotone_constraints", "interaction_constraints")


def note_columns(
    noted: ConstraintColumns, params: Mapping[str, Any], dtrain: DMatrix
) -> ConstraintColumns:
    """`noted`, with the columns of `dtrain` for the constraints that it lacks."""
    new = [name for name in _CONSTRAINTS if name in params and name not in noted]
    names = dtrain.feature_names if new else None
    return {**noted, **(dict.fromkeys(new, names) if names else {})}


def params_for(
    dtrain: DMatrix, params: Mapping[str, Any], noted: ConstraintColumns
) -> Mapping[str, Any]:
    """`params`, with names for the positions that `dtrain` has in another order."""
    for name, columns in noted.items():
        if name in params and is_reordering(dtrain.feature_names or columns, columns):
            _, text = _parameters.as_text({name: params[name]})[-1]
            params = {**params, name: _core.constraint_by_name(name, text, columns)}
    return params
