"""Recordings of the releases that cannot be installed beside the tests: one .npz file a family.

A file has two arrays of bytes. `index` is JSON, and points into `data`, where the cases' model files, inputs and
outputs lie end to end: they have much in common, and so compress far better together than apart.
"""

import functools
import io
import json
import zipfile
from pathlib import Path

import numpy as np

from tests.harness.cases import TESTS, Example, Options
from tests.harness.stamps import is_current


def recording_path(release, family):
    return TESTS / "recorded" / release / f"{family}.npz"


def recorded(release, family, case, folder):
    """Write a recorded case's model into `folder`, and return the `Example`. `release` is "1.8.5" or "2.6.2"."""
    entry = read_family(release, family).get(case)
    command = f"`python -m tests.harness.record {family} -k {case}` with the Python that has Paddle {release}"
    if entry is None:
        raise AssertionError(f"{case} has no recording. Run {command}.")
    if not is_current(release, family, case, entry):
        raise AssertionError(f"{case} has changed since it was recorded. Run {command}.")
    for name, content in entry["files"].items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.tobytes())
    feeds = [{name: array.copy() for name, array in feed.items()} for feed in entry["feeds"]]
    return Example(Path(folder), feeds, entry["expected"], entry["lods"], Options(**entry["options"]))


def to_entry(example):
    """Return all that a recording keeps of an example."""
    paths = sorted(path for path in example.path.rglob("*") if path.is_file())
    files = {path.relative_to(example.path).as_posix(): np.fromfile(str(path), "uint8") for path in paths}
    expected = example.expected
    if example.options.random:  # so that recording twice gives the same file
        expected = [[np.zeros_like(output) for output in outputs] for outputs in expected]
    options = {name: value for name, value in vars(example.options).items() if value is not None}
    return {"files": files, "feeds": example.feeds, "expected": expected, "lods": example.lods, "options": options}


@functools.lru_cache(maxsize=None)
def read_family(release, family):
    """Return the entries by the names of their cases. A case that could not be recorded has None."""
    path = recording_path(release, family)
    if not path.exists():
        return {}
    with np.load(path, allow_pickle=False) as archive:
        index, data = archive["index"].tobytes(), archive["data"].tobytes()

    def unpack(item):
        if "@" not in item:
            return item
        start, end, dtype, shape = item["@"]
        return np.frombuffer(data[start:end], dtype).reshape(shape)

    return json.loads(index, object_hook=unpack)


def write_family(release, family, entries):
    data = io.BytesIO()

    def pack(array):
        start = data.tell()
        data.write(array.tobytes())
        return {"@": [start, data.tell(), array.dtype.name, array.shape]}

    index = json.dumps(entries, default=pack).encode()
    path = recording_path(release, family)
    path.parent.mkdir(parents=True, exist_ok=True)
    # np.savez would stamp the time on each member.
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (("index", index), ("data", data.getvalue())):
            member = io.BytesIO()
            np.save(member, np.frombuffer(content, "uint8"))
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), member.getvalue(), zipfile.ZIP_DEFLATED, 9)
    read_family.cache_clear()
