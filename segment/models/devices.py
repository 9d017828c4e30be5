"""Choosing the device and the precision."""

import torch

from segment.core.errors import UserError, require, require_choice

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(name: str = "auto") -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    present = ["cpu", *([accelerator.type] if accelerator else [])]
    try:
        device = torch.device(present[-1] if name in ("auto", "gpu") else name)
    except (RuntimeError, TypeError) as error:
        raise UserError(f"{name} is not a device. Use auto, {', '.join(present)}.") from error
    require(
        device.type in present and (name != "gpu" or accelerator),
        f"This machine has no {name}. Use auto, {', '.join(present)}.",
    )
    return device


def pick_dtype(precision: str, device: torch.device) -> torch.dtype:
    """`auto` is bf16 where the hardware has it natively, fp16 on older GPUs, and else fp32."""
    require_choice("precision", precision, ["auto", *DTYPES])
    require(
        precision != "fp16" or device.type != "cpu",
        "precision=fp16 needs a GPU. On a CPU, use auto, bf16 or fp32.",
    )
    if precision != "auto":
        return DTYPES[precision]
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if native else torch.float32
