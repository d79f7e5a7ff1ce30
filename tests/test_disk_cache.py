import numpy as np

from steerscope.disk_cache import compute_cache_key


def test_cache_key_covers_whole_array():
    array = np.zeros(10_000, np.float32)
    changed = array.copy()
    changed[5000] = 1  # which `repr` would leave out
    keys = [
        compute_cache_key(each) for each in (array, changed, array.reshape(100, 100), array.view(np.int32))
    ]
    assert len(set(keys)) == 4 and compute_cache_key(array.copy()) == keys[0]


def test_cache_key_separates_parts():
    assert compute_cache_key(b"a", b"bc") != compute_cache_key(b"ab", b"c")
