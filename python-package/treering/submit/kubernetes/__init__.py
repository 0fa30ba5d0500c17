"""dmlc-submit's back end for Kubernetes. It needs only the standard library and kubectl."""

from .options import add_options, megabytes
from .output import SubmitError, notice
from .submission import submit

__all__ = ["SubmitError", "add_options", "megabytes", "notice", "submit"]
