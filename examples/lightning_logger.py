"""plotcast run -- python examples/lightning_logger.py"""

import lightning
import torch

from plotcast.integrations.lightning import PlotcastLogger


class Regression(lightning.LightningModule):
    def __init__(self, lr):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, x):
        loss = (self.layer(x) - x.sum(1, keepdim=True)).square().mean()
        self.log("train/loss", loss)
        return loss

    def on_train_epoch_end(self):
        self.logger.experiment.histogram("weights", self.layer.weight, self.global_step)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=self.hparams.lr)


trainer = lightning.Trainer(logger=PlotcastLogger("regression"), max_epochs=5, log_every_n_steps=1)
trainer.fit(Regression(lr=0.05), torch.utils.data.DataLoader(torch.randn(320, 8), batch_size=16))
