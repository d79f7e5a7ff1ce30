"""Word matching."""

import pytest

from steerscope.errors import InputError
from steerscope.text import contains_phrase, find_word, is_fluent, singularize_word

CAPTION = "Two Teddy bears, near a bearded man."
REGULAR_PLURALS = """
    bird/Birds fox/foxes horse/horses butterfly/butterflies glass/glasses bus/buses church/churches
    wave/waves glove/gloves cookie/cookies fish/fishes canoe/canoes tomato/tomatoes house/houses
    slice/slices quota/quotas specimen/specimens tibia/tibias bias/biases
"""
IRREGULAR_PLURALS = "person/people mouse/mice man/men child/children knife/knives wolf/wolves"


def test_contains_phrase_matches_consecutive_whole_words():
    assert contains_phrase(CAPTION, "teddy bear")
    assert not contains_phrase(CAPTION, "beard") and not contains_phrase(CAPTION, "bear teddy")


def test_find_word_accepts_text_or_index():
    assert find_word(CAPTION, "bear") == find_word(CAPTION, 2) == ("Two Teddy", "bears")
    with pytest.raises(InputError, match="no word 'cat'"):
        find_word(CAPTION, "cat")


@pytest.mark.parametrize("pair", REGULAR_PLURALS.split() + IRREGULAR_PLURALS.split())
def test_singularize_word_matches_plural(pair):
    singular, plural = pair.split("/")
    assert singularize_word(singular) == singularize_word(plural)


@pytest.mark.parametrize("pair", ["building/build", "ski/sky", "bath/bathe", "cloth/clothing"])
def test_singularize_word_separates_distinct_words(pair):
    first, second = pair.split("/")
    assert singularize_word(first) != singularize_word(second)


def test_is_fluent_rejects_fragments_and_repetitions():
    assert is_fluent("A bird is on a branch. The bird is red. The bird is facing the right.")
    assert not is_fluent("A large grey-headed grey-headed gull.")
    assert not is_fluent("bird bird bird bird bird") and not is_fluent("Bird.")
