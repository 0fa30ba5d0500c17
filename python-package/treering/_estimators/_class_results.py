"""Turns a model's scores into probabilities or classes, on the GPU if the scores are there."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core
from .._arrays._gpu import as_kind_of, gpu_array, is_on_gpu, to_numpy

_LINKS_OF_MARGINS = {"multi:softmax": _core.Link.SOFTMAX, "binary:logitraw": _core.Link.SIGMOID}


@dataclass(frozen=True)
class ClassResults:
    """Interprets scores with a column for each class or label. Binary scores are a flat array."""

    objective: str

    @property
    def needs_margins(self) -> bool:
        """Whether to predict margins, because the objective's predictions are not probabilities."""
        return self.objective in _LINKS_OF_MARGINS

    def probabilities(self, scores: Any) -> Any:
        link = _LINKS_OF_MARGINS.get(self.objective, _core.Link.IDENTITY)
        if scores.ndim == 2 and not self.needs_margins:
            return scores
        if is_on_gpu(scores):
            return as_kind_of(gpu_array(scores, "scores").class_probabilities(link), scores)
        if self.needs_margins:
            scores = np.array(scores, order="C")
            _core.apply_link(link, scores if scores.ndim == 2 else scores[:, np.newaxis])
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else scores

    def choices(self, scores: Any, classes: NDArray[Any]) -> Any:
        one_of_many = self.objective.startswith("multi:")
        threshold = 0.0 if self.needs_margins else 0.5
        if is_on_gpu(scores):
            array = gpu_array(scores, "scores")
            if classes.dtype.kind in "biuf" and classes.dtype.itemsize <= 8:
                names = _core.GpuArray.from_host(np.ascontiguousarray(classes), array.device)
                if one_of_many:
                    return as_kind_of(array.likeliest_classes(names), scores)
                return as_kind_of(array.classes_by_threshold(threshold, names), scores)
            scores = to_numpy(array)  # no array on a GPU can hold text
        codes = scores.argmax(axis=1) if one_of_many else (scores > threshold).astype(np.intp)
        return np.asarray(classes[codes])
