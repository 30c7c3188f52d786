import lightning as L
import parts
import recipe
import torch

from plotcast.integrations.lightning import PlotcastLogger


class Module(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = parts.Classifier()

    def train_dataloader(self):
        batches = parts.Batches(self.global_step, recipe.EPOCH_STEPS)
        return torch.utils.data.DataLoader(batches, None, num_workers=recipe.WORKERS)

    def training_step(self, batch):
        loss = self.model(**batch)["loss"]
        recipe.on_device(self.global_step)
        self.log("train_loss", loss, batch_size=recipe.BATCH)
        return loss

    def on_train_batch_end(self, outputs, batch, batch_idx):
        recipe.after_step(self.global_step)

    def configure_optimizers(self):
        optimizer, schedule = parts.optimizer_of(self)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


trainer = L.Trainer(
    accelerator="cpu",
    max_steps=recipe.total_steps(),
    logger=PlotcastLogger("mlp"),
    log_every_n_steps=5,
    gradient_clip_val=1.0,
    reload_dataloaders_every_n_epochs=1,
    enable_checkpointing=False,
    enable_progress_bar=False,
)
recipe.before_training()
trainer.fit(Module())
