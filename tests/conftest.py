import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, one to a core

import pytest
import torch

collect_ignore = [] if torch.cuda.is_available() else ["training/test_cuda.py"]


@pytest.fixture(scope="session")
def runs(tmp_path_factory):
    from shipping import Runs

    return Runs(tmp_path_factory.mktemp("runs"))
