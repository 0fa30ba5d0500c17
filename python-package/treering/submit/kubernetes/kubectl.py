"""Runs kubectl, which has the user's clusters and credentials."""

import json
import subprocess
from dataclasses import dataclass

from ..output import JOB_FAILED, STDERR, SubmitError, write
from .manifests import Object

CALL_SECONDS = 120


class KubectlError(SubmitError):
    def __init__(self, message: str) -> None:
        super().__init__(message, JOB_FAILED)


@dataclass(frozen=True)
class Kubectl:
    context: str | None
    namespace: str | None

    def command(self, *words: str) -> list[str]:
        options = {"--context": self.context, "--namespace": self.namespace}
        return ["kubectl", *(f"{name}={value}" for name, value in options.items() if value), *words]

    def run(self, *words: str, text: str = "", warn: bool = False) -> str:
        """Runs kubectl with `text` as its standard input, and returns its standard output."""
        try:
            result = subprocess.run(
                self.command(*words),
                input=text,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=CALL_SECONDS,
            )
        except FileNotFoundError:
            raise SubmitError("cannot find kubectl; install it, and put it on the PATH") from None
        except subprocess.TimeoutExpired:
            raise KubectlError(f"`kubectl {words[0]}` took over {CALL_SECONDS} s") from None
        if result.returncode != 0:
            raise KubectlError(result.stderr.strip() or f"`kubectl {words[0]}` was ended")
        if warn:
            write(STDERR, result.stderr)
        return result.stdout

    def get(self, kinds: str, selector: str) -> list[Object]:
        items: list[Object] = json.loads(self.run("get", kinds, selector, "--output=json"))["items"]
        return items
