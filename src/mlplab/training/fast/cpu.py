"""What the CPU can do."""

import torch


def has_native_bf16() -> bool:
    """Tell whether the CPU has bfloat16 instructions. If torch no longer says, float32 is the safe answer."""
    return torch.backends.mkldnn.is_available() and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
