"""Turns dmlc-submit's options into the command that starts the job, and runs it."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from . import clusters, options
from .output import SubmitError, notice


def main(script_folder: Path) -> int:
    parser = options.make_parser()
    args = parser.parse_args()
    try:
        options.check(parser, args)
        variables = options.variables(args)
        if args.log_file and not args.dry_run:
            _copy_output_to(args.log_file)
        if args.cluster == "kubernetes":
            from .kubernetes.submission import submit  # here, so that other clusters start sooner

            return submit(args, args.command, variables)
        treering = _find_treering(script_folder)
        plan = clusters.plan(args, treering, variables)
    except SubmitError as error:
        notice(str(error))
        return error.status
    if args.dry_run:
        print(plan.describe())
        return 0
    if args.log_level == "DEBUG":
        print(plan.describe(), file=sys.stderr, flush=True)
    return _execute(plan, treering)


def _find_treering(script_folder: Path) -> str:
    """Prefers the copy installed beside the script, then the PATH, then a checkout's build."""
    folders = [script_folder, *os.get_exec_path(), script_folder.parent / "build"]
    found = shutil.which("treering", path=os.pathsep.join(map(str, folders)))
    if found is None:
        sys.exit("dmlc-submit: cannot find `treering`; run `make`, or put it on the PATH")
    return str(Path(found).absolute())


def _copy_output_to(path: str) -> None:
    """Sends both streams through `tee` processes, which last until the job closes its output."""
    try:
        Path(path).open("a").close()
    except OSError as error:
        raise SubmitError(f"cannot write --log-file {path!r}: {error.strerror}") from error
    for stream in (1, 2):
        reading, writing = os.pipe()
        tee = ["tee", "-a", "-p", "--", str(Path(path).absolute())]
        subprocess.Popen(tee, stdin=reading, stdout=stream, start_new_session=True)
        os.dup2(writing, stream)
        os.close(reading)
        os.close(writing)


def _execute(plan: clusters.Plan, treering: str) -> int:
    environment = {**os.environ, **plan.variables}
    # The folder of `treering` goes on the PATH, so that workers find it in a checkout too.
    folders = [*os.get_exec_path(environment), str(Path(treering).parent)]
    environment["PATH"] = os.pathsep.join(folders)
    # Python ignores SIGPIPE, which the job would inherit, and prints a traceback for SIGINT.
    for number in (signal.SIGPIPE, signal.SIGINT):
        signal.signal(number, signal.SIG_DFL)
    try:
        for step in plan.before:
            if subprocess.run(step, stdin=subprocess.DEVNULL).returncode != 0:
                sys.exit(f"dmlc-submit: the job was not started, as `{shlex.join(step)}` failed")
        os.execvpe(plan.command[0], plan.command, environment)
    except OSError as error:
        program = Path(os.fsdecode(error.filename or plan.command[0])).name
        sys.exit(
            f"dmlc-submit: cannot run `{program}`: {error.strerror}\n"
            "  next: install it, or put it on the PATH"
        )
