"""Train an MLP, as in `python train.py dataset=mnist model.hidden=256`. See `python train.py --help`."""

import sys

from mlplab.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
