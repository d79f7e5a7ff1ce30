from steerscope.dashboard.caption_diff import mark_changed_words


def list_changed_words(unedited, steered, is_final):
    readouts = mark_changed_words(
        {"unedited": {"caption": unedited}, "steered": {"caption": steered}}, is_final
    )
    return [[word for word, is_changed in readout["words"] if is_changed] for readout in readouts.values()]


def test_diff_marks_only_changed_words():
    assert list_changed_words("A cat on a wall.", "a big dog on a wall", True) == [["cat"], ["big", "dog"]]


def test_partial_diff_skips_words_after_last_match():
    assert list_changed_words("A cat on a wall.", "A dog on", False) == [["cat"], ["dog"]]
