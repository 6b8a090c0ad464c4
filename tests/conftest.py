import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run side by side, one to a core

import torch

collect_ignore = [] if torch.cuda.is_available() else ["training/test_cuda.py"]
