import parts
import recipe
from transformers import Trainer, TrainerCallback, TrainingArguments

from plotcast.integrations.transformers import PlotcastCallback


class Steps(TrainerCallback):
    def on_step_end(self, args, state, control, **kwargs):
        recipe.on_device(state.global_step)
        recipe.after_step(state.global_step)


arguments = TrainingArguments(
    output_dir="mlp",
    max_steps=recipe.total_steps(),
    per_device_train_batch_size=1,
    dataloader_num_workers=recipe.WORKERS,
    logging_steps=10,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
    use_cpu=True,
)
model = parts.Classifier()
trainer = Trainer(
    model,
    arguments,
    train_dataset=parts.Batches(0, recipe.EPOCH_STEPS),
    optimizers=parts.optimizer_of(model),
    callbacks=[Steps(), PlotcastCallback()],
)
recipe.before_training()
trainer.train()
