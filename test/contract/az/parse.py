"""Reads az command lines as JSON, and prints what azure-cli's own parser says of each. No command is run."""

import contextlib
import io
import json
import shlex
import sys


def stay_offline(event, _):
    if event in ("socket.connect", "socket.getaddrinfo", "subprocess.Popen"):
        raise OSError("The parser runs offline")


sys.addaudithook(stay_offline)

from azure.cli.core import get_default_cli, util
from azure.cli.core.commands import AzCliCommandInvoker
from knack.events import EVENT_INVOKER_CMD_TBL_LOADED

# At its first start az would look for a newer release.
util.handle_version_update = lambda: None


class Parsed(BaseException):
    pass


class OnlyParse(AzCliCommandInvoker):
    """What follows these two may ask a question, or Azure."""

    def resolve_confirmation(self, cmd, parsed_args):
        raise Parsed()

    def _validation(self, parsed_ns):
        raise Parsed()


def require_nothing(_, parser, **__):
    for subparser in parser.subparser_map.values():
        for action in subparser._actions:
            action.required = False


def problem_of(line):
    cli = get_default_cli()
    invoker = OnlyParse(
        cli_ctx=cli, parser_cls=cli.parser_cls, commands_loader_cls=cli.commands_loader_cls, help_cls=cli.help_cls
    )
    cli.invocation = invoker
    if line.get("isMention"):
        cli.register_event(EVENT_INVOKER_CMD_TBL_LOADED, require_nothing)
    said = io.StringIO()
    try:
        with contextlib.redirect_stderr(said), contextlib.redirect_stdout(said):
            invoker.execute(shlex.split(line["text"])[1:])
    except Parsed:
        return None
    except (Exception, SystemExit) as error:
        return f"{said.getvalue()}{error!r}"
    return "It names no command"


print(json.dumps([problem_of(line) for line in json.load(sys.stdin)]))
