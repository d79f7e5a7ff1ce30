"""The entry point, here and on a Hugging Face Space: the same as `steerscope serve`."""

import sys

from steerscope.cli import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
