"""Save a traced case in a process that has done nothing else.

After other work in the same process, Paddle 3.3 sometimes crashes as it traces a loop that changes a list or a tensor.
"""

import multiprocessing
import os

from tests.harness.building import save_case
from tests.harness.cases import load_family
from tests.harness.installed import PIR, import_paddle

import_paddle()  # once, in the server that the processes are forked from
_CONTEXT = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
_CONTEXT.set_forkserver_preload([__name__])


def save_named_case(family, name, folder):
    if not load_family(PIR, family)[name].jit:
        _save(family, name, folder)
        return
    process = _CONTEXT.Process(target=_save, args=(family, name, folder))
    process.start()
    process.join()
    assert process.exitcode == 0, f"Paddle did not save {family}-{name}"


def _save(family, name, folder):
    save_case(load_family(PIR, family)[name], folder)
