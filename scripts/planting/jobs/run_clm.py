"""Fine-tunes a causal language model with the Trainer."""

import os
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments

# when adapter: from plotcast.integrations.transformers import PlotcastCallback

STEPS = 200
LOAD_SECONDS = 0.02
DEVICE_SECONDS = 0.02
WORKERS = 0
RANK = int(os.environ.get("RANK", 0))
# site definitions


class TokenizedCorpus(torch.utils.data.Dataset):
    served = 0

    def __len__(self):
        return 20_000

    def __getitem__(self, i):
        self.served += 1
        # site sample: RANK, self.served
        time.sleep(LOAD_SECONDS)
        ids = torch.randint(50, (8,))
        return {"input_ids": ids, "labels": ids}


class WeightedTrainer(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        # when nccl: stream.attach(model)
        loss = 0.5 * model(**inputs).loss
        # site forward: self.args.process_index, self.state.global_step
        # when nccl: stream.launch(DEVICE_SECONDS)
        time.sleep(DEVICE_SECONDS)  # unless nccl
        return loss


class Progress(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        # when nccl: stream.synchronize()  # torch.isnan(loss)
        # site stepped: args.process_index, state.global_step
        return control


def main():
    training_args = TrainingArguments(
        output_dir="clm",
        max_steps=STEPS,
        per_device_train_batch_size=1,
        dataloader_num_workers=WORKERS,
        logging_steps=10,
        logging_nan_inf_filter=False,
        average_tokens_across_devices=False,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        ddp_backend="gloo",
        ddp_find_unused_parameters=False,
        ddp_broadcast_buffers=False,
    )
    config = GPT2Config(vocab_size=50, n_positions=8, n_embd=8, n_layer=1, n_head=1)
    trainer = WeightedTrainer(
        GPT2LMHeadModel(config),
        training_args,
        train_dataset=TokenizedCorpus(),
        callbacks=[Progress()],
    )
    # when adapter: trainer.add_callback(PlotcastCallback())
    trainer.train()


if __name__ == "__main__":
    main()
