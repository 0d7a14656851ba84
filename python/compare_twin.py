"""The twin against a case that playtrace wrote for a run: whether they agree, and the twin's speed."""

import argparse
import json
import time
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from playtrace_twin import Batch, Chance, Run, losses, open_run
from playtrace_twin.files import load_file
from playtrace_twin.run import renamed
from torch import Tensor

WARM_UP_STEPS = 3


def part(case: dict[str, Tensor], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): it for name, it in case.items() if name.startswith(prefix)}


def arguments(run: Run, case: dict[str, Tensor]) -> tuple[Batch, Chance, int, float]:
    chance = part(case, "chance.")
    chance["video_plans"] = chance["video_plans"].tolist()
    video_weight = run.manifest["config"].get("loss", {}).get("video", 1)
    return Batch(**part(case, "batch.")), Chance(**chance), run.continuous, video_weight


def differences(run: Run, case: dict[str, Tensor]) -> dict[str, float]:
    """For each kind of result, the worst norm of a difference, over the norm of playtrace's."""

    def relative(ours: Tensor, theirs: Tensor, least_norm: float = 1e-12) -> float:
        return float((ours.detach() - theirs).norm() / theirs.norm().clamp(min=least_norm))

    named, output = losses(run.model, *arguments(run, case))
    named["loss"].backward()
    outputs = {field.name: getattr(output, field.name) for field in fields(output)}
    gradients = {renamed(name): it for name, it in part(case, "gradient.").items()}
    # Some are zero but for rounding, as that of a key's bias is.
    least = 1e-3 * max(float(gradient.norm()) for gradient in gradients.values())
    found = {
        name: torch.zeros_like(weight) if weight.grad is None else weight.grad
        for name, weight in run.model.named_parameters()
    }
    frames, task = case["frames"], case.get("batch.task")
    decoded = run.autoencoder.decode(run.autoencoder.encode(frames[:, 0]))
    beyond_rounding = ((decoded.detach() - case["decoded"]).abs() - 0.5).clamp(min=0)
    return {
        "outputs": max(relative(outputs[name], it) for name, it in part(case, "output.").items()),
        "losses": max(relative(named[name], it) for name, it in part(case, "losses.").items()),
        "gradients": max(relative(found[name], it, least) for name, it in gradients.items()),
        "latents": relative(run.tokens(frames), case["batch.tokens"]),
        "pictures": float(beyond_rounding.max()) / 255,
        "plans": relative(run.plan(frames[:, :5], task, temperature=0)[0], case["plan"]),
    }


def windows_per_second(run: Run, case: dict[str, Tensor], steps: int, compiles: bool) -> float:
    """Updates as the run's settings have them, but on one pass's windows that are already there."""
    config, weights = run.manifest["config"], list(run.model.parameters())
    given, is_cuda = arguments(run, case), weights[0].is_cuda
    passes = -(-config["training"]["batch"] // len(given[0].tokens))
    precision = config["compute"]["precision"]
    is_bf16 = precision == "bf16" or precision == "auto" and is_cuda
    optimiser = torch.optim.AdamW(weights, 1e-5, (0.9, 0.95), weight_decay=0.01, fused=True)
    average = [weight.detach().clone() for weight in weights if config["weight_averaging"]]
    forward = torch.compile(losses) if compiles else losses
    for step in range(WARM_UP_STEPS + steps):
        if step == WARM_UP_STEPS:
            float(weights[0].detach().sum())
            began = time.perf_counter()
        for _ in range(passes):
            with torch.autocast(weights[0].device.type, torch.bfloat16, is_bf16):
                loss = forward(run.model, *given)[0]["loss"]
            loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        if average:
            with torch.no_grad():
                torch._foreach_lerp_(average, list(weights), 1 - config["weight_averaging"])
    # Reading a number waits for a GPU.
    float(weights[0].detach().sum())
    return steps * passes * len(given[0].tokens) / (time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("case", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--time", type=int, metavar="STEPS", help="measure the speed instead")
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = bool(args.time)
    run, case = open_run(args.run, args.device), load_file(args.case, args.device)
    speed = args.time and windows_per_second(run, case, args.time, args.compile)
    print(json.dumps(speed or differences(run, case)))


if __name__ == "__main__":
    main()
