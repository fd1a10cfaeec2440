"""The interactive prompt."""

import re
from collections.abc import Iterator
from pathlib import Path

import duckdb
from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from . import catalog, script
from .runner import DOT_COMMANDS, FAILURES, Shell, report

HISTORY = "~/.drop_sql_history"


def interact(shell: Shell) -> None:
    """Read and run statements until the user leaves."""
    print(f"drop-sql on DuckDB {duckdb.__version__}. End statements with ; and try .help")
    session: PromptSession[str] = PromptSession(
        "D ",
        multiline=True,
        prompt_continuation="· ",
        history=_history(),
        completer=Names(shell.con),
        complete_while_typing=False,
        key_bindings=_keys,
    )
    while True:
        try:
            _run(shell, session.prompt())
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _run(shell: Shell, text: str) -> None:
    try:
        shell.run(text.splitlines(keepends=True))
    except BrokenPipeError:
        raise
    except FAILURES as error:
        report(error)


def _history() -> History:
    """The saved history. Statements may hold secrets, so only its owner can read the file."""
    path = Path(HISTORY).expanduser()
    try:
        path.touch(0o600)
        path.chmod(0o600)
    except OSError as error:
        print(f"History is not saved: {error}")
        return InMemoryHistory()
    return FileHistory(path)


_keys = KeyBindings()


@_keys.add("enter", filter=~is_searching)
def _enter(event: KeyPressEvent) -> None:
    buffer = event.current_buffer
    if script.complete(buffer.text):
        buffer.validate_and_handle()
    else:
        buffer.newline(copy_margin=False)


class Names(Completer):
    """Completes dot commands, functions, parameters, tables, columns and keywords."""

    def __init__(self, con: duckdb.DuckDBPyConnection) -> None:
        self._con = con

    def get_completions(self, document: Document, _: CompleteEvent) -> Iterator[Completion]:
        """The words that start with what stands before the cursor, in any case."""
        before = document.text_before_cursor
        if re.fullmatch(r"\.\w*", before):
            typed, words = before, [usage.split()[0] for usage in DOT_COMMANDS]
        else:
            typed = re.split(r'[^\w"]', before)[-1]
            try:
                words = catalog.words(self._con) if typed else []
            except duckdb.Error:  # in a transaction that has failed
                return
        for word in words:
            if word.lower().lstrip('"').startswith(typed.lower().lstrip('"')):
                yield Completion(word, -len(typed))
