import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments, set_seed

import checksums

set_seed(42)


def examples(count):
    return [{"input_ids": ids, "labels": int(ids[0] > ids[1])} for ids in torch.randint(1, 50, (count, 8))]


config = BertConfig(vocab_size=50, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=32)
model = BertForSequenceClassification(config)
args = TrainingArguments(
    output_dir="results",
    num_train_epochs=12,
    per_device_train_batch_size=16,
    learning_rate=3e-3,
    warmup_steps=10,
    logging_steps=5,
    eval_strategy="epoch",
    save_strategy="no",
    report_to="none",
)
trainer = Trainer(model=model, args=args, train_dataset=examples(128), eval_dataset=examples(16))
trainer.train()
trainer.save_model("final")

history = [[entry.get(key) for key in ("step", "loss", "eval_loss")] for entry in trainer.state.log_history]
checksums.show(weights=model, optimizer=[trainer.optimizer, trainer.lr_scheduler], history=history)
