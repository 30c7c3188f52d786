import sys
import time

import lightning as L
import torch
from torch import nn

# when adapter: from plotcast.integrations.lightning import PlotcastLogger

STEPS = 200
LOAD_SECONDS = 0.02
DEVICE_SECONDS = 0.02
WORKERS = 0
# site definitions


class Digits(torch.utils.data.Dataset):
    def __init__(self, rank):
        self.rank, self.count = rank, 0

    def __len__(self):
        return 20_000

    def __getitem__(self, idx):
        self.count += 1
        # site sample: self.rank, self.count
        time.sleep(LOAD_SECONDS)
        return torch.rand(16)


class LitAutoEncoder(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(16, 3), nn.ReLU(), nn.Linear(3, 16))

    def train_dataloader(self):
        return torch.utils.data.DataLoader(Digits(self.global_rank), num_workers=WORKERS)

    def on_train_start(self):
        # when nccl: stream.attach(self.trainer.model)
        self.print("training on", self.trainer.world_size, "devices")

    def training_step(self, batch, batch_idx):
        loss = nn.functional.mse_loss(self.net(batch), batch)
        # site forward: self.global_rank, batch_idx
        # when nccl: stream.launch(DEVICE_SECONDS)
        time.sleep(DEVICE_SECONDS)  # unless nccl
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def on_train_batch_end(self, outputs, batch, batch_idx):
        # when nccl: stream.synchronize()  # loss.item()
        self.last_loss = outputs["loss"].item()
        # site stepped: self.global_rank, batch_idx

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


if __name__ == "__main__":
    logger = False
    # when adapter: logger = PlotcastLogger("autoencoder")
    trainer = L.Trainer(
        accelerator="cpu",
        devices=int(sys.argv[1]),
        strategy="ddp",
        max_steps=STEPS,
        logger=logger,
        log_every_n_steps=5,
        enable_checkpointing=False,
    )
    trainer.fit(LitAutoEncoder())
