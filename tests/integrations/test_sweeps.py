"""Real sweeps and trainers, whose own account of each trial our table must match."""

import json
import os
import sys
from pathlib import Path

import pytest

import plotcast
from tests.integrations.conftest import RUN, finish, script
from tests.support import PLOTCAST, run, succeed, wait_until

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(300)]

LIGHTNING = """
    import signal, lightning, torch
    from plotcast.integrations.lightning import PlotcastLogger

    class Model(lightning.LightningModule):
        def __init__(self, lr=0.1, at_20="pass"):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(1, 1)
        def training_step(self, batch, index):
            if index == 20:
                exec(self.hparams.at_20)
            self.log("rate", self.hparams.lr)
            return self.layer(batch).sum()
        def test_step(self, batch, index):
            self.log("score", 1.0)
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0)

    data = torch.utils.data.DataLoader(torch.ones(30, 1))
    def trainer(logger=None):
        return lightning.Trainer(
            logger=logger or PlotcastLogger("job"), max_epochs=1, log_every_n_steps=1,
            enable_checkpointing=False, enable_progress_bar=False, enable_model_summary=False,
        )
"""


def by(key, *sources):
    runs = plotcast.runs(*sources)
    found = {each.config[key]: each for each in runs}
    assert len(found) == len(runs)
    return found


def outcomes(runs):
    return {key: each.outcome for key, each in runs.items()}


HYDRA_TRIALS = {
    "publisher": "pub = plotcast.Publisher('job', config=config); pub.scalar('x', 1, 0); check()",
    "lightning": "trainer().fit(Model(config.lr, f'1 / {config.lr - 2}'), data)",
    "wandb": "wandb.init(config=config, reinit=True); wandb.log({'x': 1}); check()",
}


@pytest.mark.parametrize("logger", HYDRA_TRIALS)
def test_in_a_hydra_multirun_only_the_trial_that_raised_has_failed(logger):
    Path("config.yaml").write_text("lr: 0\n")
    job = script(f"""{LIGHTNING if logger == "lightning" else ""}
    import hydra
    from plotcast.integrations import wandb

    @hydra.main(version_base=None, config_path=".", config_name="config")
    def main(config):
        check = lambda: 1 / (config.lr - 2)
        {HYDRA_TRIALS[logger]}
    main()
    """)
    result = run([sys.executable, job, "--multirun", "lr=1,2,3"])
    assert "Error executing job with overrides: ['lr=2']" in result.stderr
    runs = by("lr")
    assert outcomes(runs) == {1: "finished", 2: "failed", 3: "finished"}
    assert [len(each.findings) for each in runs.values()] == [0, 1, 0]
    assert "ZeroDivisionError" in runs[2].error.text


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("hold", ["with make() as pub", "if pub := make()"])
def test_optunas_trials_have_optunas_states(hold, threads):
    job = script(f"""
        import json, optuna
        def objective(trial):
            make = lambda: plotcast.Publisher("job", config={{"number": trial.number}})
            {hold}:
                pub.scalar("x", trial.suggest_float("x", 0, 1), 0)
                if trial.number % 3 == 1:
                    raise optuna.TrialPruned
                return 1 / (trial.number % 3 != 2)
        study = optuna.create_study()
        study.optimize(objective, n_trials=6, n_jobs={threads}, catch=[ZeroDivisionError])
        print(json.dumps([trial.state.name for trial in study.trials]))
    """)
    states = json.loads(succeed([sys.executable, job]).stdout)
    words = {"COMPLETE": "finished", "PRUNED": "interrupted", "FAIL": "failed"}
    runs = by("number")
    assert set(states) == set(words)
    assert outcomes(runs) == {number: words[state] for number, state in enumerate(states)}
    assert {number for number, each in runs.items() if each.findings} == {2, 5}


def test_a_trial_has_its_state_though_another_thread_begins_before_optuna_has_stored_it():
    job = script("""
        import optuna, threading
        has_returned, has_begun = threading.Event(), threading.Event()

        class Slow(optuna.samplers.RandomSampler):
            def after_trial(self, *_):
                has_returned.set()
                assert has_begun.wait(30)

        def objective(trial):
            assert trial.number == 0 or has_returned.wait(30)
            pub = plotcast.Publisher("job", config={"number": trial.number})
            pub.scalar("x", 1, 0)
            if trial.number:
                has_begun.set()
            return 1
        optuna.create_study(sampler=Slow()).optimize(objective, n_trials=2, n_jobs=2)
    """)
    succeed([sys.executable, job])
    assert outcomes(by("number")) == {0: "finished", 1: "finished"}


@pytest.mark.parametrize("prefix", [[], [*RUN, "--"]], ids=["alone", "under run"])
@pytest.mark.parametrize("pool", ["2", "2, prefer='threads'", "1"])
def test_joblibs_folds_are_a_run_each(pool, prefix):
    job = script(f"""
        from joblib import Parallel, delayed
        def fold(number):
            pub = plotcast.Publisher("cv")
            pub.scalar("score", number / 10, 10 * number)
            return number / 10
        print(Parallel({pool})(delayed(fold)(number) for number in range(5)))
    """)
    scores = json.loads(succeed([*prefix, sys.executable, job]).stdout)
    runs = plotcast.runs()
    assert sorted(each.summary["score"] for each in runs) == scores
    assert {(each.outcome, *each.workers) for each in runs} == {("finished", "0")}


TRANSFORMERS = """
    import json, optuna, torch, transformers
    from plotcast.integrations.transformers import PlotcastCallback

    class Model(torch.nn.Linear):
        def __init__(self):
            super().__init__(1, 1)
        def forward(self, x, labels):
            return {"loss": (super().forward(x) - labels).square().mean()}

    data = [{"x": torch.ones(1), "labels": torch.zeros(1)}] * 8
    arguments = transformers.TrainingArguments(
        "out", max_steps=4, logging_steps=1, eval_strategy="steps", eval_steps=2, report_to=[],
        save_strategy="no", disable_tqdm=True, use_cpu=True,
    )
    trainer = transformers.Trainer(
        model_init=lambda: Model(), args=arguments, train_dataset=data, eval_dataset=data,
        callbacks=[PlotcastCallback("job")],
    )
"""


def test_transformers_search_gives_a_run_for_each_trial():
    job = script(f"""{TRANSFORMERS}
    class Pruner(optuna.pruners.BasePruner):
        def prune(self, study, trial):
            return trial.number == 1
    trainer.hyperparameter_search(
        lambda trial: {{"learning_rate": trial.suggest_float("learning_rate", 0.01, 0.5)}},
        n_trials=3, backend="optuna", pruner=Pruner(), storage="sqlite:///db", study_name="s",
    )
    trials = optuna.load_study(study_name="s", storage="sqlite:///db").trials
    told = [[t.params["learning_rate"], t.state.name, t.value] for t in trials]
    json.dump(told, open("told", "w"))
    """)
    succeed([sys.executable, job])
    told, runs = json.loads(Path("told").read_text()), by("learning_rate")
    assert [state for _, state, _ in told] == ["COMPLETE", "PRUNED", "COMPLETE"]
    assert [runs[rate].outcome for rate, *_ in told] == ["finished", "interrupted", "finished"]
    assert [runs[rate].summary["eval/loss"] for rate, *_ in told] == [value for *_, value in told]


def test_a_trainer_that_trains_again_starts_another_run_and_a_caught_failure_is_no_finish():
    job = script(f"""{TRANSFORMERS}
    trainer.train()
    trainer.args.max_steps, trainer.train_dataset = 5, [{{"x": torch.ones(2), "labels": 0}}] * 8
    try:
        trainer.train()
    except RuntimeError:
        pass
    """)
    succeed([sys.executable, job])
    runs = by("max_steps")
    assert outcomes(runs) == {4: "finished", 5: "unknown"}
    assert ("train/loss" in runs[4].summary, "train/loss" in runs[5].summary) == (True, False)


def test_a_keras_callback_that_fits_a_second_model_starts_another_run():
    job = script("""
        os.environ["KERAS_BACKEND"] = "torch"
        import keras
        from plotcast.integrations.keras import PlotcastCallback
        callback = PlotcastCallback("job")
        for epochs in (1, 2):
            model = keras.Sequential([keras.layers.Dense(1)])
            model.compile("sgd", "mse")
            model.fit(np.ones((4, 1)), np.ones(4), epochs=epochs, callbacks=[callback], verbose=0)
        model.compile("adam", "mse")  # fine-tuning goes on with the run
        model.fit(np.ones((4, 1)), np.ones(4), epochs=2, callbacks=[callback], verbose=0)
    """)
    succeed([sys.executable, job])
    runs = by("epochs")
    assert outcomes(runs) == {1: "finished", 2: "finished"}
    assert runs[2].load().series("train/loss").steps.tolist() == [1, 2, 3, 4]


def test_lightning_that_is_preempted_is_interrupted():
    job = script(f"""{LIGHTNING}
    trainer().fit(Model(at_20="signal.raise_signal(signal.SIGTERM)"), data)
    """)
    succeed([sys.executable, job])
    (only,) = plotcast.runs()
    assert (only.outcome, only.findings) == ("interrupted", [])
    assert run([*PLOTCAST, "check", "--check", "finished"]).returncode == 1


def test_a_lightning_fit_that_raises_has_failed_though_the_script_goes_on():
    job = script(f"""{LIGHTNING}
    logger = PlotcastLogger("job")
    for lr, at_20 in ((1.0, "pass"), (2.0, "1 / 0")):
        try:
            (last := trainer(logger)).fit(model := Model(lr, at_20), data)
        except ZeroDivisionError:
            pass
        last.test(model, data, verbose=False)
    """)
    succeed([sys.executable, job])
    runs = by("lr")
    assert outcomes(runs) == {1: "finished", 2: "failed"}
    assert [each.summary["rate"] for each in runs.values()] == [1, 2]
    assert "ZeroDivisionError" in runs[2].error.text


@pytest.mark.parametrize("order", ["no group", "before the group", "after the group"])
def test_the_ranks_of_torch_spawn_are_one_run_and_the_error_is_the_users(node, order):
    job = script(f"""
        import torch, torch.distributed as dist
        def work(rank, fails):
            pub = plotcast.Publisher("job") if {order != "after the group"} else None
            if {order != "no group"}:
                store = f"file://{{os.getcwd()}}/{{fails}}"
                dist.init_process_group("gloo", store, rank=rank, world_size=2)
            pub = pub or plotcast.Publisher("job")
            pub.scalar("x", rank, 0)
            pub.flush()
            open(f"ready{{fails}}{{rank}}", "w").close()
            while not os.path.exists(f"ready{{fails}}{{1 - rank}}"):
                time.sleep(0.01)
            if fails:
                {{}}["missing"] if rank else time.sleep(60)
        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, (False,), nprocs=2)
            try:
                torch.multiprocessing.spawn(work, (True,), nprocs=2)
            except torch.multiprocessing.ProcessRaisedException:
                pass
    """)
    finish(node.start([sys.executable, job]))
    runs = json.loads(succeed(node.command([*PLOTCAST, "runs", "--json"])).stdout)
    assert [(each["outcome"], each["workers"]) for each in runs] == [
        ("finished", ["0", "1"]),
        ("failed", ["0", "1"]),
    ]
    error = runs[1]["error"]
    assert (error["worker"], Path(error["file"]).name) == ("1", "train.py")
    assert "KeyError" in error["text"]


def test_ranks_that_only_share_a_process_group_are_one_run(node):
    job = script("""
        import torch.distributed as dist
        dist.init_process_group("gloo", "tcp://127.0.0.1:7000", rank=int(sys.argv[1]), world_size=2)
        with plotcast.Publisher("job") as pub:
            pub.scalar("x", 1, 0)
        dist.barrier()
    """)
    other = str(node._lab.directory / "other")
    ranks = [
        node.start([sys.executable, job, 0]),
        node.start([sys.executable, job, 1], PLOTCAST_DIR=other),
    ]
    for rank in ranks:
        finish(rank)
    assert [each.workers for each in plotcast.runs()] == [["0", "1"]]


def test_the_line_of_an_error_under_torch_compile_is_not_in_generated_code():
    job = script("""
        import torch
        pub = plotcast.Publisher("job")
        pick = torch.compile(lambda table, rows: table[rows] + 1, backend="aot_eager")
        pick(torch.ones(2), torch.tensor([5]))
    """)
    assert "<eval_with_key>" in run([sys.executable, job]).stderr
    assert Path(plotcast.runs()[0].error.file).name == "train.py"


def test_under_wandb_agents_variables_the_config_is_the_real_wandbs(node):
    from wandb.sdk.lib.config_util import save_config_file_from_dict

    swept = {"lr": {"value": 0.5}, "model": {"value": {"depth": 9}}}
    save_config_file_from_dict(os.path.abspath("sweep/config.yaml"), swept)
    Path("config-defaults.yaml").write_text(
        "epochs:\n  desc: how long\n  value: 3\nseed:\n  value: 1\n"
    )
    job = script("""
        import importlib, json
        wandb = importlib.import_module(sys.argv[1])
        config = {"lr": 0.1, "seed": 2, "model": {"depth": 1, "width": 4}}
        run = wandb.init(id="mine", config=config)
        wandb.config.update({"lr": 0.2, "late": 1})
        print("told", json.dumps([run.id, run.sweep_id, dict(wandb.config)]))
        wandb.finish()
    """)
    agent = {"WANDB_SWEEP_ID": "s1", "WANDB_RUN_ID": "trial1", "WANDB_MODE": "offline"}
    agent |= {"WANDB_SWEEP_PARAM_PATH": "sweep/config.yaml", "WANDB_ERROR_REPORTING": "false"}
    real, ours = (
        json.loads(said.partition("told ")[2].partition("\n")[0])
        for module in ("wandb", "plotcast.integrations.wandb")
        for said in [finish(node.start([sys.executable, job, module], **agent))]
    )
    assert ours == real
    assert (real[2]["lr"], real[2]["epochs"]) == (0.5, 3)
    assert [(each.id, each.config) for each in plotcast.runs("plotcast-runs")] == [
        (real[0], real[2])
    ]


def test_sync_tensorboard_makes_one_run_of_the_config_and_the_writers_values():
    job = script("""
        from plotcast.integrations import wandb
        from plotcast.integrations.tensorboard import SummaryWriter
        wandb.init(project="rl", sync_tensorboard=True, config={"gamma": 0.9}, name="ppo")
        writer = SummaryWriter("runs/ppo")
        writer.add_scalar("charts/return", 5, 100)
        writer.close()
        wandb.log({"late": 1})
    """)
    succeed([sys.executable, job])
    (only,) = plotcast.runs(".")
    assert (only.config, only.summary) == ({"gamma": 0.9}, {"charts/return": 5, "late": 1})
    assert only.outcome == "finished"


def test_tune_trials_with_one_config_and_their_own_publishers_are_a_run_each(node):
    job = script("""
        import ray
        from ray import tune
        def trial(config):
            with plotcast.Publisher("job", config=config, record=here) as pub:
                pub.scalar("x", 1, 0)
        here = os.path.abspath("plotcast-runs")
        ray.init(num_cpus=2, include_dashboard=False)
        tune.Tuner(
            trial, param_space={"lr": 1}, tune_config=tune.TuneConfig(num_samples=2),
            run_config=tune.RunConfig(storage_path=os.path.abspath("results")),
        ).fit()
    """)
    finish(node.start([sys.executable, job]), 240)
    # Ray does not wait for its workers to end.
    wait_until(lambda: all(each.outcome != "running" for each in plotcast.runs()))
    assert [(each.outcome, len(each.workers)) for each in plotcast.runs()] == [("finished", 1)] * 2
