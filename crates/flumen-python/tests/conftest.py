"""Each test runs in an empty folder.

`FLUMEN_TEST_CLUSTER=local:2` runs everything on a cluster. `FLUMEN_TEST_PROGRAM` names a plain `flumen` program for the
tests of pipeline files, which otherwise use the package's.
"""

import os
import signal
from collections.abc import Iterator
from pathlib import Path

import flumen as fl
import pytest
from support import CLUSTER, Folder

# A shell starts a background job with SIGINT ignored, and the tests of Ctrl-C would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Folder]:
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FLUMEN_PYTHON", raising=False)
    fl.set_engine(fl.Engine(cluster=CLUSTER, parallelism=2, progress=False))
    yield Folder(Path(os.getcwd()))
    fl.set_engine(None)


@pytest.fixture
def trips(folder: Folder) -> fl.Pipe:
    folder.put("trips/a.csv", "id,city,fare,day\n1,Oslo,4.50,2024-05-01\n2,Rome,7.25,2024-05-01\n3,Oslo,,2024-05-02\n")
    folder.put("trips/b.csv", "id,city,fare,day\n4,Rome,2.75,2024-05-03\n5,Lima,9.00,2024-05-03\n")
    return fl.read("trips/*.csv")
