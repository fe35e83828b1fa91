import torch
from tqdm import tqdm

import checksums
from common import Net, loaders

EPOCHS = 12
ACCUMULATE = 2


def main():
    torch.manual_seed(7)
    loader, _ = loaders()
    model = Net()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.02, total_steps=EPOCHS * len(loader) // ACCUMULATE)
    scaler = torch.amp.GradScaler("cpu", init_scale=8, growth_interval=10)
    ema = {name: p.detach().clone() for name, p in model.named_parameters()}

    global_step, losses = 0, []
    for ep in range(EPOCHS):
        bar = tqdm(loader, desc=f"epoch {ep}", leave=False)
        for i, (x, y) in enumerate(bar, 1):
            with torch.autocast("cpu", dtype=torch.bfloat16):
                loss = torch.nn.functional.cross_entropy(model(x), y) / ACCUMULATE
            scaler.scale(loss).backward()
            if i % ACCUMULATE == 0:
                scaler.unscale_(optimizer)
                torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad(set_to_none=True)
                scheduler.step()
                global_step += 1
                for name, p in model.named_parameters():
                    ema[name].lerp_(p.detach(), 0.1)
            losses.append(loss.item())
            bar.set_postfix(loss=losses[-1])

    checksums.show(weights=model, ema=ema, optimizer=[optimizer, scheduler, scaler], history=[global_step, losses])


if __name__ == "__main__":
    main()
