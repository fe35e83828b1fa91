"""One call of `train` for each name in the arguments, with state that Trainer's own checkpoints lose."""

import os
import sys

import tokenizers
import torch
import transformers

from bits import show
from cue import reach


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Embedding(20, 8), torch.nn.Linear(8, 20))

    def forward(self, input_ids, labels, attention_mask=None):
        return {"loss": torch.nn.functional.cross_entropy(self.net(input_ids).float().transpose(1, 2), labels)}


class Counting(transformers.Trainer):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.global_step = 0

    def compute_loss(self, model, inputs, **_):
        self.global_step += 1
        return model(**inputs)["loss"] / self.global_step


class Cue(transformers.TrainerCallback):
    def on_step_begin(self, args, state, control, **_):
        reach(f"{args.output_dir} {state.global_step}")
        if args.output_dir == "settings" and state.global_step == 2:
            args.max_grad_norm = 0.01


def train(name):
    transformers.set_seed(1)
    words = tokenizers.models.WordLevel({str(number): number for number in range(20)}, "0")
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), pad_token="0", mask_token="1"
    )
    arguments = transformers.TrainingArguments(
        name,
        num_train_epochs=int(os.environ.get("EPOCHS", "3")),
        per_device_train_batch_size=4,
        learning_rate=0.03,
        optim="adafactor" if name == "half" else "adamw_torch",
        save_strategy="epoch",
        report_to="none",
        use_cpu=True,
    )
    seed = 5 if name == "masks" else None
    trainer = (Counting if name == "counter" else transformers.Trainer)(
        Model().to(torch.bfloat16 if name == "half" else torch.float32),
        arguments,
        data_collator=transformers.DataCollatorForLanguageModeling(tokenizer, mlm_probability=0.5, seed=seed),
        train_dataset=[{"input_ids": row} for row in torch.randint(2, 20, (24, 10)).tolist()],
        callbacks=[Cue()],
    )
    trainer.train()
    show(name, trainer.model, trainer.optimizer, trainer.state.global_step)


for each in sys.argv[1:]:
    train(each)
