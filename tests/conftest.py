import torch

collect_ignore = [] if torch.cuda.is_available() else ["training/test_cuda.py"]
