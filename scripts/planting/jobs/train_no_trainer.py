"""A hand-written loop that accelerate distributes."""

import time

import torch
from accelerate import Accelerator
from tqdm.auto import tqdm

# when adapter: from plotcast.integrations.accelerate import PlotcastTracker

STEPS = 200
LOAD_SECONDS = 0.02
DEVICE_SECONDS = 0.02
# site definitions


def training_function():
    trackers = None
    # when adapter: trackers = PlotcastTracker("denoiser")
    accelerator = Accelerator(cpu=True, log_with=trackers)
    accelerator.init_trackers("denoiser", config={"lr": 1e-3})
    collated = 0

    def collate_fn(examples):
        nonlocal collated
        collated += 1
        # site sample: accelerator.process_index, collated
        time.sleep(LOAD_SECONDS)
        return torch.stack(examples)

    dataset = list(torch.randn(STEPS * 2 * accelerator.num_processes, 8))
    dataloader = torch.utils.data.DataLoader(dataset, batch_size=2, collate_fn=collate_fn)
    model = torch.nn.Linear(8, 8)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    model, optimizer, dataloader = accelerator.prepare(model, optimizer, dataloader)
    # when nccl: stream.attach(model)

    for step, clean in enumerate(tqdm(dataloader, disable=not accelerator.is_main_process)):
        loss = (model(clean + 0.1 * torch.randn_like(clean)) - clean).square().mean()
        # site forward: accelerator.process_index, step
        # when nccl: stream.launch(DEVICE_SECONDS)
        time.sleep(DEVICE_SECONDS)  # unless nccl
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()
        # when nccl: stream.synchronize()  # loss.item()
        accelerator.log({"train_loss": loss.item()}, step=step)
        # site stepped: accelerator.process_index, step

    accelerator.wait_for_everyone()
    accelerator.end_training()


if __name__ == "__main__":
    training_function()
