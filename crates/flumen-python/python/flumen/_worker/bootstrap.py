"""The text of `python -c`. It receives the other files of this folder, and starts the worker."""

import sys

# The project's folder is searched only once the worker's own imports are done, since a file there could hide one.
sys.path[:] = [entry for entry in sys.path if entry]

import json
import os
import types

if sys.version_info < (3, 10):  # noqa: UP036
    os.write(0, b'{"failure": {"message": "Python 3.10 or later is needed", "is_mistake": true}}\n')
    sys.exit(1)

requests = os.fdopen(os.dup(0), "rb")
sys.modules["_flumen_worker"] = types.ModuleType("_flumen_worker")
for name, source in json.loads(requests.readline()):
    module = types.ModuleType("_flumen_worker." + name)
    module.__package__ = "_flumen_worker"
    sys.modules[module.__name__] = module
    exec(compile(source, "<flumen>", "exec"), vars(module))  # noqa: S102
sys.modules["_flumen_worker.serve"].serve(requests)
