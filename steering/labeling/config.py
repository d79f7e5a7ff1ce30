"""The defaults of labeling, which the command line reads without importing torch."""

DEFAULT_CANDIDATE_COUNT = 300  # named neurons whose steering is tested
DEFAULT_CASE_COUNT = 200  # for each steering rate
