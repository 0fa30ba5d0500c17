"""The parameters that all estimators share, in the form that scikit-learn asks for."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from .._booster._parameters import OWN_NAMES
from ..callback import TrainingCallback

Self = TypeVar("Self", bound="EstimatorParams")

# These are not parameters of `train`. Scripts still pass the last, which XGBoost 1.7 dropped.
_OWN = frozenset(
    {
        "callbacks",
        "early_stopping_rounds",
        "enable_categorical",
        "feature_types",
        "feature_weights",
        "importance_type",
        "missing",
        "n_estimators",
        "use_label_encoder",
    }
)


def _constructor_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """Collects the constructor's parameters, following `**kwargs` up through the base classes."""
    found: dict[str, inspect.Parameter] = {}
    for base in cls.__mro__[:-1]:
        if "__init__" not in vars(base):
            continue
        constructor = vars(base)["__init__"]
        # A base also shows the defaults that it inherits, but a later base may override those.
        written = getattr(constructor, "written_signature", None) or inspect.signature(constructor)
        _, *parameters = written.parameters.values()
        for parameter in parameters:
            if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL):
                found.setdefault(parameter.name, parameter)
        if not parameters or parameters[-1].kind != inspect.Parameter.VAR_KEYWORD:
            break
    return found


def show_inherited_parameters(cls: type[Self]) -> type[Self]:
    """Adds inherited parameters to the signature, for `help` and for `repr` to omit defaults."""

    def __init__(self: Self, **kwargs: Any) -> None:
        super(cls, self).__init__(**kwargs)

    if "__init__" not in vars(cls):  # each class needs a function of its own to hold the signature
        cls.__init__ = __init__  # type: ignore[method-assign]
    constructor = vars(cls)["__init__"]
    own = constructor.written_signature = inspect.signature(constructor)
    this, *_, kwargs = own.parameters.values()
    named = _constructor_parameters(cls).values()
    constructor.__signature__ = own.replace(parameters=[this, *named, kwargs])
    return cls


class EstimatorParams(BaseEstimator):  # type: ignore[misc]
    """Stores parameters exactly as they were given, as scikit-learn requires. `fit` checks them."""

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        max_leaves: int | None = None,
        max_bin: int | None = None,
        grow_policy: str | None = None,
        learning_rate: float | None = None,
        n_estimators: int | None = None,
        verbosity: int | None = None,
        objective: str | Callable[..., Any] | None = None,
        booster: str | None = None,
        tree_method: str | None = None,
        n_jobs: int | None = None,
        gamma: float | None = None,
        min_child_weight: float | None = None,
        max_delta_step: float | None = None,
        subsample: float | None = None,
        sampling_method: str | None = None,
        colsample_bytree: float | None = None,
        colsample_bylevel: float | None = None,
        colsample_bynode: float | None = None,
        reg_alpha: float | None = None,
        reg_lambda: float | None = None,
        scale_pos_weight: float | None = None,
        base_score: float | Sequence[float] | None = None,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        missing: float = np.nan,
        num_parallel_tree: int | None = None,
        monotone_constraints: Mapping[str, int] | Sequence[int] | str | None = None,
        interaction_constraints: Sequence[Sequence[str | int]] | str | None = None,
        importance_type: str | None = None,
        device: str | None = None,
        validate_parameters: bool | None = None,
        enable_categorical: bool = True,
        feature_types: Sequence[str] | None = None,
        feature_weights: Any = None,
        max_cat_to_onehot: int | None = None,
        max_cat_threshold: int | None = None,
        multi_strategy: str | None = None,
        eval_metric: str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None = None,
        early_stopping_rounds: int | None = None,
        callbacks: Sequence[TrainingCallback] | None = None,
        **kwargs: Any,
    ) -> None:
        self.max_depth = max_depth
        self.max_leaves = max_leaves
        self.max_bin = max_bin
        self.grow_policy = grow_policy
        self.learning_rate = learning_rate
        self.n_estimators = n_estimators
        self.verbosity = verbosity
        self.objective = objective
        self.booster = booster
        self.tree_method = tree_method
        self.n_jobs = n_jobs
        self.gamma = gamma
        self.min_child_weight = min_child_weight
        self.max_delta_step = max_delta_step
        self.subsample = subsample
        self.sampling_method = sampling_method
        self.colsample_bytree = colsample_bytree
        self.colsample_bylevel = colsample_bylevel
        self.colsample_bynode = colsample_bynode
        self.reg_alpha = reg_alpha
        self.reg_lambda = reg_lambda
        self.scale_pos_weight = scale_pos_weight
        self.base_score = base_score
        self.random_state = random_state
        self.missing = missing
        self.num_parallel_tree = num_parallel_tree
        self.monotone_constraints = monotone_constraints
        self.interaction_constraints = interaction_constraints
        self.importance_type = importance_type
        self.device = device
        self.validate_parameters = validate_parameters
        self.enable_categorical = enable_categorical
        self.feature_types = feature_types
        self.feature_weights = feature_weights
        self.max_cat_to_onehot = max_cat_to_onehot
        self.max_cat_threshold = max_cat_threshold
        self.multi_strategy = multi_strategy
        self.eval_metric = eval_metric
        self.early_stopping_rounds = early_stopping_rounds
        self.callbacks = callbacks
        if kwargs:
            self.kwargs = kwargs

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted(_constructor_parameters(cls))

    def _extra_params(self) -> dict[str, Any]:
        return getattr(self, "kwargs", {})

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """All parameters, with those that came as `**kwargs`."""
        return {**super().get_params(deep), **self._extra_params()}

    def set_params(self: Self, **params: Any) -> Self:
        """Changes parameters. A name that the constructor does not list joins its `**kwargs`."""
        named = self._get_param_names()
        extra = {key: value for key, value in params.items() if key.split("__")[0] not in named}
        super().set_params(**{key: value for key, value in params.items() if key not in extra})
        if extra:
            self.kwargs = {**self._extra_params(), **extra}
        return self

    def _params_set_by(self, attribute: str, value: Any) -> set[str]:
        """Returns the parameters of `train` that assigning to this attribute may change."""
        if attribute == "kwargs":
            old = self._extra_params()
            kept = {name for name in old.keys() & value.keys() if old[name] is value[name]}
            return {*old, *value} - kept - _OWN
        if attribute not in _SHARED or attribute in _OWN:
            return set()
        return {attribute, *(alias for alias, name in _OVERRULED_BY.items() if name == attribute)}

    def get_xgb_params(self) -> dict[str, Any]:
        """The parameters that `train` and `cv` take. None stands for the default."""
        given = {name: getattr(self, name) for name in _SHARED} | self._extra_params()
        params = {
            name: value for name, value in given.items() if name not in _OWN and not callable(value)
        }
        for alias, name in _OVERRULED_BY.items():
            if params.get(name) is not None:
                params.pop(alias, None)
        if isinstance(self.random_state, np.random.RandomState):
            params["random_state"] = int(self.random_state.randint(2**31 - 1))
        elif isinstance(self.random_state, np.random.Generator):
            params["random_state"] = int(self.random_state.integers(2**31 - 1))
        return params

    def get_num_boosting_rounds(self) -> int:
        """How many rounds `fit` asks for."""
        return 100 if self.n_estimators is None else self.n_estimators


_SHARED = tuple(_constructor_parameters(EstimatorParams))
# If a parameter is set under two names, XGBoost takes the one that is later in the alphabet. So
# `learning_rate` overrules `eta`, and a search over it has effect.
_OVERRULED_BY = {
    other: name
    for name in _SHARED
    for other, own in OWN_NAMES.items()
    if own == OWN_NAMES.get(name) and other < name
}
