"""Stamps tie each recording to the code that it was made from. They are text, in one file for each release.

A stamp is the fingerprint of a case's code and a digest of its recording. The second shows a merge that took the stamp
from one branch and the recording from another.
"""

import functools
import json

from tests.harness.cases import TESTS, source_path
from tests.harness.fingerprints import declarations, digest
from tests.harness.installed import FLUID

# The tests read these from a modern case itself. They cannot import a legacy one, so its recording holds them.
_LIVE_OPTIONS = ("opset", "refused", "warns", "rtol", "atol", "reason")


@functools.lru_cache(maxsize=None)
def declared_today(release, family):
    return declarations(source_path(release, family).read_bytes(), () if release == FLUID else _LIVE_OPTIONS)


def make_stamp(release, family, case, entry):
    declaration = [each for each in declared_today(release, family) if each.line <= case.line][-1]
    return f"{declaration.fingerprint} {_digest_of(entry)}"


def is_current(release, family, name, entry):
    fingerprint, _, recording = read_stamps(release).get(family, {}).get(name, "").partition(" ")
    is_declared = any(each.fingerprint == fingerprint for each in declared_today(release, family))
    return is_declared and recording == _digest_of(entry)


def unstamped(release, family):
    """Return the labels of the declarations that no recording was made from."""
    stamped = {stamp.split()[0] for stamp in read_stamps(release).get(family, {}).values()}
    return [each.label for each in declared_today(release, family) if each.fingerprint not in stamped]


@functools.lru_cache(maxsize=None)
def read_stamps(release):
    """Return the stamps by family, then by case."""
    path = _stamps_path(release)
    return json.loads(path.read_bytes()) if path.exists() else {}


def write_stamps(release, family, stamps):
    by_family = {**read_stamps(release), family: stamps}
    kept = {name: by_family[name] for name in by_family if source_path(release, name).exists()}
    _stamps_path(release).write_text(json.dumps(kept, indent=1, sort_keys=True) + "\n")
    read_stamps.cache_clear()


def _stamps_path(release):
    return TESTS / "recorded" / f"stamps-{release}.json"


def _digest_of(entry):
    return digest(json.dumps(entry, default=lambda array: digest(array.tobytes())).encode())
