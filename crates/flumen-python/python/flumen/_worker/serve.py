"""The worker's loop. The requests are listed in `flumen-interpreter/src/protocol.rs`."""

import base64
import decimal
import faulthandler
import gc
import importlib
import json
import os
import pickle
import select
import signal
import sys
import threading
import time
import types
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from typing import Any, BinaryIO

from .calls import Reply, as_rows, call_on_frames, call_on_rows, source_replies
from .columns import Json
from .failure import Failure, describe_exception, missing_module
from .fingerprint import Fingerprint, is_plain_data
from .function import Function, describe, find_function, with_arguments
from .modules import is_project_file, module_digests

# How long a worker that is no longer needed may take to exit, as when a function has left a thread running.
EXIT_SECONDS = 2
# A batch of rows is many young objects and no garbage, which the default would search again and again.
COLLECTION_THRESHOLD = 50_000


class SourceOnlyLoader(SourceFileLoader):
    """Ignores `.pyc` files. Python trusts one after an edit that keeps the file's size and falls in the same second."""

    def get_code(self, fullname: str) -> types.CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)


class ProjectFinder(PathFinder):
    """Loads the project's modules from their source, which is what their fingerprints are made of."""

    @classmethod
    def find_spec(cls, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = super().find_spec(fullname, path, target)
        if spec is not None and isinstance(spec.loader, SourceFileLoader) and is_project_file(spec.loader.path):
            spec.loader = SourceOnlyLoader(fullname, spec.loader.path)
        return spec


class Worker:
    def __init__(self) -> None:
        self.functions: dict[str, tuple[Function, str, decimal.Context]] = {}
        # A function from a program brings that program's context for decimals. All others share this one.
        self.context = decimal.getcontext()
        self.source: Iterator[Reply] = iter(())

    def answer(self, request: Json, body: bytes) -> tuple[Json, bytearray]:
        match request["do"]:
            case "describe":
                return describe(self._load(request["target"])[0])[0], bytearray()
            case "load":
                function, context = self._load(request["target"])
                _check_modules(request["modules"])
                self.functions[request["function"]] = function, request["kind"], context
                return {}, bytearray()
            case "start":
                self.source = source_replies(self._prepare(request["function"])[0])
                return {}, bytearray()
            case "next":
                reply = _within(request["timeout"], lambda: next(self.source, Reply()))()
                return reply.to_json(), reply.writer.body
        function, kind = self._prepare(request["function"])
        function = _within(request["timeout"], function)
        reply = Reply(request["stops_at_bad_row"])
        if kind == "row":
            call_on_rows(function, request, body, reply)
        else:
            call_on_frames(function, kind, request, body, reply)
        return reply.to_json(), reply.writer.body

    def _load(self, target: Json) -> tuple[Function, decimal.Context]:
        decimal.setcontext(self.context)
        if "pickled" in target:
            return _unpickle(target["pickled"])
        function = find_function(target["named"]["name"])
        # A module may have replaced the context as it was imported.
        self.context = decimal.getcontext()
        return with_arguments(function, target["named"]["arguments"]), self.context

    def _prepare(self, function_id: str) -> tuple[Function, str]:
        """Sets the context for decimals of a loaded function, and returns the function and its kind."""
        function, kind, context = self.functions[function_id]
        decimal.setcontext(context)
        return function, kind


def _unpickle(pickled: Json) -> tuple[Function, decimal.Context]:
    sys.path[:] = pickled["path"]
    function, module_values, context = pickle.loads(base64.b64decode(pickled["pickle"]))
    # The program may have changed a setting of one of its modules since it imported that.
    for (name, variable), value in module_values.items():
        namespace = vars(importlib.import_module(name))
        if variable not in namespace or not _is_same_value(namespace[variable], value):
            namespace[variable] = value
    return function, context


def _is_same_value(imported: Any, sent: Any) -> bool:
    """The `repr` of plain data shows all of it. That of another object may show only its address, or a summary."""
    if is_plain_data(sent):
        return repr(imported) == repr(sent)
    return Fingerprint(imported).digest == Fingerprint(sent).digest


def _check_modules(expected: dict[str, str]) -> None:
    found = module_digests(expected)
    for name, digest in expected.items():
        if found.get(name) != digest:
            raise Failure(
                f"the module `{name}` of `{sys.executable}` is not as it was when the step was made",
                "make the step again after an edit; on a cluster, give every node the same modules and packages",
            )


def _within(timeout: float | None, function: Function) -> Function:
    """The function, with an alarm that ends the process. Unlike an exception, that also stops code written in C."""
    if timeout is None:
        return function

    def call(*arguments: Any) -> Any:
        signal.setitimer(signal.ITIMER_REAL, timeout)
        try:
            result = function(*arguments)
            return list(as_rows(result)) if isinstance(result, types.GeneratorType) else result
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    return call


def _end_with_driver(socket: int, is_busy: threading.Event) -> None:
    """Ends this process and those that it has started once the driver has gone, however that happened."""
    hangup = select.poll()
    hangup.register(socket, select.POLLHUP)
    hangup.poll()
    if not is_busy.is_set():
        time.sleep(EXIT_SECONDS)
    os.killpg(0, signal.SIGKILL)


def _read_body(memory: int, size: int) -> bytes:
    chunks: list[bytes] = []
    position = 0
    while position < size:
        chunks.append(os.pread(memory, size - position, position))
        position += len(chunks[-1])
    return b"".join(chunks)


def _write_body(memory: int, body: bytearray) -> None:
    position = 0
    while position < len(body):
        position += os.pwrite(memory, memoryview(body)[position:], position)


def serve(requests: BinaryIO) -> None:
    """Answers requests until the driver hangs up. Standard input is the socket, and standard output the memory."""
    replies = os.fdopen(os.dup(0), "wb")
    memory = os.dup(1)
    # Whatever a function reads or prints must not touch either.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    faulthandler.enable()
    faulthandler.register(signal.SIGALRM, all_threads=False, chain=True)
    gc.set_threshold(COLLECTION_THRESHOLD)
    sys.meta_path.insert(sys.meta_path.index(PathFinder), ProjectFinder)
    sys.path.insert(0, os.getcwd())
    is_busy = threading.Event()
    threading.Thread(target=_end_with_driver, args=(replies.fileno(), is_busy), daemon=True).start()

    worker = Worker()
    for line in requests:
        is_busy.set()
        message = json.loads(line)
        try:
            answer, body = worker.answer(message["request"], _read_body(memory, message["size"]))
            _write_body(memory, body)
            reply: Json = {"done": {"answer": answer, "size": len(body)}}
        except Failure as failure:
            reply = {"failure": failure.to_json()}
        except ModuleNotFoundError as error:
            reply = {"failure": missing_module(error).to_json()}
        except BaseException as error:
            reply = {"failure": Failure(describe_exception(error)).to_json()}
        sys.stderr.flush()
        is_busy.clear()
        replies.write(json.dumps(reply).encode() + b"\n")
        replies.flush()
