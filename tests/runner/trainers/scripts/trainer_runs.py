"""One call of `train` for each name in the arguments."""

import os
import sys

import torch
import transformers

from bits import Noisy, Stream, net, show
from cue import reach


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = net()

    def forward(self, x, labels):
        scores = self.net(x)
        return {"loss": torch.nn.functional.cross_entropy(scores, labels), "logits": scores}


class Fading(transformers.Trainer):
    weight = 1.0

    def compute_loss(self, model, inputs, return_outputs=False, **options):
        if return_outputs:
            return super().compute_loss(model, inputs, return_outputs, **options)
        self.weight *= 0.99
        return self.weight * super().compute_loss(model, inputs, **options)


class Notes(transformers.TrainerCallback):
    def __init__(self, name):
        self.name, self.events = name, []

    def on_step_begin(self, args, state, control, **_):
        reach(f"{self.name} {state.global_step}")

    def on_epoch_begin(self, args, state, control, **_):
        self.events.append(f"epoch {state.global_step}")

    def on_save(self, args, state, control, **_):
        self.events.append(f"save {state.global_step}")


def train(name):
    data, notes, stopper = Noisy(96), Notes(name), transformers.EarlyStoppingCallback(10)
    options = {"num_train_epochs": 3, "eval_strategy": "epoch", "save_strategy": "epoch", "save_total_limit": 2}
    if name == "accumulate":
        options.update(gradient_accumulation_steps=5, max_steps=8, eval_on_start=True)
        options.update(eval_strategy="steps", save_strategy="steps", eval_steps=2, save_steps=2)
    elif name == "continued":  # from the middle of an epoch
        options.update(gradient_accumulation_steps=2, num_train_epochs=4)
    elif name == "persistent":
        options.update(dataloader_num_workers=1, dataloader_persistent_workers=True)
    elif name == "stream":
        data = Stream()
        options.update(max_steps=16)
    elif name == "stop":
        stopper = transformers.EarlyStoppingCallback(2, 9)
        options.update(num_train_epochs=9)
    elif name == "ddp":
        options.update(ddp_backend="gloo")
    arguments = transformers.TrainingArguments(
        os.path.abspath(name),
        per_device_train_batch_size=8,
        learning_rate=0.03,
        logging_steps=5,
        load_best_model_at_end=True,
        report_to="none",
        use_cpu=True,
        **options,
    )
    trainer = Fading(Model(), arguments, train_dataset=data, eval_dataset=Noisy(16, 0), callbacks=[notes, stopper])
    start = "accumulate/checkpoint-8" if name == "continued" else None
    output, state = trainer.train(resume_from_checkpoint=start), trainer.state
    history = [[entry.get(key) for key in ("step", "epoch", "loss", "eval_loss")] for entry in state.log_history]
    if trainer.is_world_process_zero():
        show(name, trainer.model, trainer.optimizer, output[:2], history, notes.events, torch.rand(()))
        show(f"{name} files", sorted(os.listdir(name)), os.path.relpath(state.best_model_checkpoint))


transformers.set_seed(1)
for each in sys.argv[1:]:
    train(each)
