import numpy as np
import torch
from torch import nn
from torch.nn.functional import softplus

import checksums
import synthetic
from common import loaders


def train(opt):
    loader, _ = loaders()
    netG = nn.Sequential(nn.Linear(opt.latent, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, synthetic.FEATURES))
    netD = nn.Sequential(nn.utils.spectral_norm(nn.Linear(synthetic.FEATURES, 32)), nn.LeakyReLU(), nn.Linear(32, 1))
    optG = torch.optim.Adam(netG.parameters(), lr=2e-3, betas=(0.5, 0.999))
    optD = torch.optim.Adam(netD.parameters(), lr=2e-3, betas=(0.5, 0.999))
    fixed_noise = torch.randn(8, opt.latent)

    G_losses, D_losses = [], []
    for epoch in range(opt.n_epochs):
        for real, _ in loader:
            fake = netG(torch.randn(len(real), opt.latent))
            lossD = softplus(-netD(real)).mean() + softplus(netD(fake.detach())).mean()
            netD.zero_grad()
            lossD.backward()
            optD.step()

            lossG = softplus(-netD(fake)).mean()
            netG.zero_grad()
            lossG.backward()
            optG.step()
            G_losses.append(lossG.item())
            D_losses.append(lossD.item())
        print(f"[{epoch}/{opt.n_epochs}] D {lossD:.3f} G {lossG:.3f}")
        np.save(opt.out / f"{epoch:03d}.npy", netG(fixed_noise).detach().numpy())

    checksums.show(weights=[netG, netD], optimizer=[optG, optD], history=[G_losses, D_losses])
    checksums.show(samples=sorted(opt.out.iterdir()))
