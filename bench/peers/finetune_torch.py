"""Fine-tunes distilgpt2 on made-up tokens for 20 steps, with AdamW and clipping.

usage: finetune_torch.py shardwell|ddp loop|trainer FOLDER MODEL

It stores the weights in FOLDER, and prints the seconds of a step last.
"""

import os
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch

STEPS, BATCH, TOKENS = 20, 2, 32  # A worker's batch.
library, style, folder, model_name = sys.argv[1:]
times: list[float] = []


def join() -> Any:
    """Returns the module that has the optimizers."""
    if library == "shardwell":
        import shardwell.torch as sw

        sw.init()
        return sw
    for name, theirs in ("RANK", "RANK"), ("WORLD_SIZE", "SIZE"), ("LOCAL_RANK", "LOCAL_RANK"):
        os.environ.setdefault(name, os.environ.get(f"OMPI_COMM_WORLD_{theirs}", ""))
    torch.distributed.init_process_group("gloo")
    return torch.optim


def in_a_loop(model: Any, optimizer: Any, texts: torch.Tensor) -> None:
    if library == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=True)
    model.train()
    for batch in texts.view(STEPS, -1, BATCH, TOKENS)[:, torch.distributed.get_rank()]:
        optimizer.zero_grad()
        model(batch, labels=batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()


def in_the_trainer(model: Any, optimizer: Any, texts: torch.Tensor) -> None:
    from transformers import Trainer, TrainingArguments

    arguments = TrainingArguments(
        folder,
        per_device_train_batch_size=BATCH,
        num_train_epochs=1,
        use_cpu=True,
        save_strategy="no",
        disable_tqdm=True,
        ddp_find_unused_parameters=False,
    )
    data = [{"input_ids": text, "labels": text} for text in texts]
    Trainer(model, arguments, train_dataset=data, optimizers=(optimizer, None)).train()


def main() -> None:
    optimizers = join()
    from transformers import AutoModelForCausalLM

    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained(model_name)
    torch.manual_seed(0)
    texts = torch.randint(5000, (STEPS * BATCH * torch.distributed.get_world_size(), TOKENS))
    optimizer = optimizers.AdamW(model.parameters(), lr=5e-5, eps=1e-6, fused=True)
    optimizer.register_step_post_hook(lambda *_: times.append(time.perf_counter()))
    (in_a_loop if style == "loop" else in_the_trainer)(model, optimizer, texts)
    if torch.distributed.get_rank() == 0:
        weights = torch.nn.utils.parameters_to_vector(model.parameters())
        weights.detach().numpy().tofile(Path(folder, library))
        print(statistics.median(after - before for before, after in pairwise(times[2:])))


if __name__ == "__main__":
    main()
