"""A tiny GPT-2 learns to count.

plotcast run -- python examples/transformers_callback.py
"""

from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

from plotcast.integrations.transformers import PlotcastCallback

counts = [[(start + place) % 32 for place in range(8)] for start in range(32)]
data = [{"input_ids": tokens, "labels": tokens} for tokens in counts]
config = GPT2Config(vocab_size=32, n_embd=32, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0)

Trainer(
    GPT2LMHeadModel(config),
    TrainingArguments(
        "checkpoints",
        run_name="counting",
        max_steps=60,
        learning_rate=0.01,
        logging_steps=2,
        eval_strategy="steps",
        eval_steps=20,
    ),
    train_dataset=data,
    eval_dataset=data,
    callbacks=[PlotcastCallback()],
).train()
