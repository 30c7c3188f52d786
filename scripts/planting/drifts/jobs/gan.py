"""Trains a GAN on ten clusters. The discriminator learns faster, so the other loss climbs."""

import recipe
import torch
from torch import nn
from torch.nn.functional import softplus

import plotcast

torch.manual_seed(0)
pub = plotcast.Publisher("gan")
generator = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, recipe.FEATURES))
critic = nn.Sequential(nn.Linear(recipe.FEATURES, 64), nn.LeakyReLU(), nn.Linear(64, 1))
g_optimizer = torch.optim.Adam(generator.parameters(), 2e-4 * recipe.lr_scale(0))
d_optimizer = torch.optim.Adam(critic.parameters(), 1e-2)
for step in range(recipe.total_steps()):
    real, fake = torch.from_numpy(recipe.load(step)[0]), generator(torch.randn(recipe.BATCH, 8))
    d_loss = softplus(-critic(real)).mean() + softplus(critic(fake.detach())).mean()
    d_optimizer.zero_grad()
    d_loss.backward()
    d_optimizer.step()
    g_loss = softplus(-critic(fake)).mean()
    g_optimizer.zero_grad()
    g_loss.backward()
    g_optimizer.step()
    recipe.on_device(step)
    pub.scalars({"Loss_D": d_loss, "Loss_G": g_loss}, step)
