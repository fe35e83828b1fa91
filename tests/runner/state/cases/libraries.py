"""Cases with the libraries that scripts use around PyTorch."""

import os

import matplotlib
import numpy as np
import torch
import torchmetrics
from driver import epochs
from matplotlib import pyplot
from PIL import Image
from pytorch import data, setup, train
from scipy import sparse
from sklearn import ensemble, linear_model, preprocessing
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

matplotlib.use("agg")


def case_exact_displays_and_metrics():
    model, optimizer, loader = setup()
    writer, error, (figure, axes) = SummaryWriter("board"), torchmetrics.MeanSquaredError(), pyplot.subplots()
    metrics = torchmetrics.MetricCollection([torchmetrics.SpearmanCorrCoef(), torchmetrics.MeanAbsoluteError()])
    for epoch in epochs(5):
        bar = tqdm(loader, disable=True)
        writer.add_scalar("loss", train(model, optimizer, bar), epoch)
        x, y = data().tensors
        error(model(x), y)
        metrics.update(model(x)[:, 0].detach(), y[:, 0])
        lines, inner = axes.plot([epoch]), pyplot.figure()
        pyplot.close(inner)
        picture = Image.new("L", (2, 2), epoch)
    pyplot.close(figure)
    return model, error.compute(), metrics.compute(), len(lines), picture.tobytes()


def case_exact_scikit_learn():
    x, y, matrix = np.random.rand(40, 3), np.random.randint(2, size=40), sparse.eye(3, format="csr")
    scaler, model = preprocessing.StandardScaler(), linear_model.SGDClassifier()
    fixed, forests = ensemble.RandomForestClassifier(2).fit(x, y), []
    for _ in epochs(5):
        model.partial_fit(scaler.partial_fit(x).transform(x), fixed.predict(x), [0, 1])
        forests.append(ensemble.RandomForestClassifier(2).fit(x, y))
        matrix = matrix * 2
    return model.coef_, [forest.predict_proba(x) for forest in forests], matrix.toarray()


def case_exact_compiled_and_scripted():
    model, optimizer, loader = setup()
    compiled = torch.compile(model, backend="eager")
    scripted = torch.jit.script(torch.nn.Sequential(torch.nn.Linear(4, 1), torch.nn.Dropout()))
    second = torch.optim.Adam(scripted.parameters())
    for _ in epochs(5):
        train(compiled, optimizer, loader)
        train(scripted, second, loader)
        scripted.eval()
    return model, scripted


def case_exact_distributed():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        model, optimizer, loader = setup()
        parallel, group = torch.nn.parallel.DistributedDataParallel(model), torch.distributed.group.WORLD
        for _ in epochs(5):
            train(parallel, optimizer, loader)
            torch.distributed.barrier(group)
        return model
    finally:
        torch.distributed.destroy_process_group()


def case_exact_transformers_and_accelerate():
    os.environ["HF_HUB_OFFLINE"] = "1"
    import accelerate
    import transformers

    config = transformers.GPT2Config(vocab_size=9, n_positions=4, n_embd=4, n_layer=1, n_head=1)
    model, accelerator = transformers.GPT2LMHeadModel(config), accelerate.Accelerator(cpu=True)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 2, 20)
    loader = torch.utils.data.DataLoader(torch.randint(9, (6, 4)), 3, shuffle=True)
    model, optimizer, loader, schedule = accelerator.prepare(model.train(), optimizer, loader, schedule)
    for _ in epochs(5):
        for batch in loader:
            output = model(batch, labels=batch)
            accelerator.backward(output.loss)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    return model
