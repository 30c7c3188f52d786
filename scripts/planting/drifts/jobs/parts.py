"""What the jobs with PyTorch share."""

import recipe
import torch
from torch import nn


class Batches(torch.utils.data.Dataset):
    def __init__(self, first, count):
        self.first, self.count = first, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        features, labels = recipe.load(self.first + index)
        return {"features": torch.from_numpy(features), "labels": torch.from_numpy(labels)}


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        layers = [nn.Linear(recipe.FEATURES, 32), nn.ReLU(), nn.Linear(32, recipe.CLASSES)]
        self.net = nn.Sequential(*layers)

    def forward(self, features, labels):
        logits = self.net(features.view(-1, recipe.FEATURES))
        return {"loss": nn.functional.cross_entropy(logits, labels.view(-1))}


def optimizer_of(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)
    return optimizer, torch.optim.lr_scheduler.LambdaLR(optimizer, recipe.lr_scale)
