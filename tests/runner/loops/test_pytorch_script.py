"""One PyTorch script with what real ones hold, killed twice."""

import signal

import pytest

from tests.runner.keras_checks import lines

pytestmark = [pytest.mark.slow, pytest.mark.full]

SCRIPT = """
    import argparse, copy, csv, datetime, gzip, json, logging, os, tempfile, time, warnings
    import matplotlib.pyplot as plt, numpy as np, torch
    from torch.utils.data import DataLoader, Dataset
    from torch.utils.tensorboard import SummaryWriter
    from tqdm import tqdm, trange

    parser = argparse.ArgumentParser()
    parser.add_argument("--out", default=time.strftime("runs/%H%M%S"))
    args = parser.parse_args()
    os.makedirs(args.out)
    logging.basicConfig(filename=f"{args.out}/log.txt", level=logging.INFO)
    torch.manual_seed(0)
    jitter, quiet = np.random.default_rng(0), open(os.devnull, "w")

    class Noisy(Dataset):
        def __len__(self): return 8
        def __getitem__(self, i): return torch.randn(3) * jitter.random()

    def fold(number, loader):
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Dropout(), torch.nn.Linear(4, 1))
        optimizer, best, began = torch.optim.Adam(model.parameters()), 1e9, datetime.datetime.now()
        board, table = SummaryWriter(f"{args.out}/{number}"), open(f"{args.out}/{number}.csv", "w")
        rows = csv.DictWriter(table, ["epoch", "loss"])
        for epoch in (bar := trange(9, file=quiet)):
            print("epoch", epoch)
            model.train()
            with tqdm(loader, file=quiet) as batches, warnings.catch_warnings(record=True) as caught:
                for x in batches:
                    optimizer.zero_grad()
                    loss = model(x).square().mean()
                    loss.backward()
                    optimizer.step()
            bar.set_description(f"{loss:.2f} {datetime.datetime.now() - began}")
            board.add_scalar("loss", loss, epoch)
            rows.writerow({"epoch": epoch, "loss": loss.item()})
            if epoch == 0:
                figure, axes = plt.subplots()
                (line,) = axes.plot([1, 2])
                figure.savefig(f"{args.out}/plot.png")
                with gzip.open(f"{args.out}/a.gz", "wt") as packed, tempfile.TemporaryDirectory() as scratch:
                    json.dump(vars(args), packed)
                np.savez(f"{args.out}/x.npz", x=x)
                with np.load(f"{args.out}/x.npz") as stored:
                    logging.info(stored["x"])
                extra = SummaryWriter(f"{args.out}/extra")
                extra.close()
            if epoch == 9:
                print(figure, axes, line, packed, scratch, stored, extra, caught, batches)
            with torch.no_grad():
                if loss < best:
                    best, kept = loss.item(), copy.deepcopy(model)
                    torch.save(model.state_dict(), f"{args.out}/best.pt")
                if epoch == 2:
                    return kept, best

    def main():
        loader = DataLoader(Noisy(), 4, shuffle=True, num_workers=2, persistent_workers=True)
        try:
            results = [fold(number, loader) for number in range(2)]
        except KeyboardInterrupt:
            return
        w = torch.zeros(3, requires_grad=True)
        for t in range(3):
            print("epoch", t)
            (next(iter(loader)) @ w - 1).square().sum().backward()
            with torch.no_grad():
                w -= 0.01 * w.grad
                w.grad = None
        saved = torch.load(f"{args.out}/best.pt")["0.bias"].tolist()
        print("RESULT", [(model[0].bias.tolist(), best) for model, best in results], w.tolist(), saved)

    main()
    """


def test_it_ends_as_under_plain_python(make_job):
    job = make_job(SCRIPT)
    first = job.evict("epoch", times=5, checkpoint=4, number=signal.SIGKILL)
    second = job.evict("epoch", times=4, checkpoint=7, number=signal.SIGKILL)
    third = job.run()
    assert lines(third.log, "RESULT") == lines(job.run_plainly()[1], "RESULT") != [], third.story
    assert lines(third.log, "epoch") == ["epoch 1", "epoch 2"]
    assert {event["level"] for start in (first, second, third) for event in start.events("protection")} == {"exact"}
