"""The `unmurk` command: its table of subcommands, and what its exit status means."""

import gc
import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated

import typer

from unmurk.cli import (
    bench,
    calibrate,
    demo,
    detect,
    eval,
    export,
    label,
    models,
    restore,
    serve,
    study,
    synth,
    train,
)
from unmurk.cli.console import messages_to_stderr
from unmurk.cli.usage_messages import usage_message
from unmurk.errors import UnmurkError, UsageError
from unmurk.version import VERSION

COMMANDS: dict[str, Callable[..., object] | typer.Typer] = {
    "demo": demo.command,
    "restore": restore.command,
    "detect": detect.command,
    "serve": serve.command,
    "label": label.command,
    "train": train.command,
    "calibrate": calibrate.command,
    "export": export.command,
    "models": models.command,
    "bench": bench.command,
    "eval": eval.command,
    "synth": synth.command,
    "study": study.command,
}

log = logging.getLogger("unmurk")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"unmurk {VERSION}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """See, and find things, in darkness and haze.

    \b
    Examples:
      unmurk demo
      unmurk restore night.jpg -o bright.jpg
      unmurk detect dashcam.mp4 --json found.jsonl

    Exit status: 0 done, 1 some input failed, 2 wrong call.
    """


def build_app(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in names:
        command = COMMANDS[name]
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, no_args_is_help=True)
        else:
            app.command(name)(command)
    return app


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's, and return its exit status."""
    words = sys.argv[1:] if arguments is None else arguments
    # Only the subcommand that was asked for is set up, to start sooner.
    app = build_app([name for name in COMMANDS if name in words[:1]] or COMMANDS)
    with messages_to_stderr(words):
        try:
            status = typer.main.get_command(app).main(arguments, "unmurk", standalone_mode=False)
        except typer.TyperException as error:
            message = error.format_message()
            if message.startswith("Usage:"):
                print(message, file=sys.stderr)
            else:
                log.error("%s", usage_message(error))
            return error.exit_code
        except UnmurkError as error:
            log.error("%s", error)
            return 2 if isinstance(error, UsageError) else 1
        except OSError as error:
            log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
            return 1
        except (typer.Abort, KeyboardInterrupt):
            return 130
    return status if isinstance(status, int) else 0


def main() -> None:
    # NumPy's BLAS threads are slow to start, and spin against our own.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Importing would set off a full collection, which takes a tenth of the time for one photo.
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    # `kill`, Docker and systemd then get the same tidy end as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.filterwarnings("ignore", module="PIL")  # About odd metadata, naming no file.
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name in any script, to a pipe in any encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run()
    # The work is over: a late signal would only print a traceback.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.freeze()  # Or leaving would search every module for garbage.
    sys.exit(status)
