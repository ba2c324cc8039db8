"""From a short run to a full one: the command, torchrun, and the user's own training script."""

import copy
from pathlib import Path

import pytest
import tomli_w
import torch
from torch import nn

import workbench as wb
from tests.test_cli import in_a_process
from tests.toys import PLAIN, Net, assert_same_weights, everything, hinted, labels_of, weights
from workbench.distill import launching, learner
from workbench.models import devices

TORCHRUN = (
    "-m",
    "torch.distributed.run",
    "--standalone",
    "--local-addr=127.0.0.1",
    "--nproc-per-node=2",
)


def plain_network(seed):
    """Without batch norm or dropout, which depend on how a batch is shared out."""
    network = Net(seed=seed)
    network.first[1] = network.second[1] = network.third[1] = network.dropout = nn.Identity()
    return network


@pytest.fixture
def options(shapes, few):
    factory = "tests.test_full_runs:plain_network"
    teacher, student = ({"model": factory, "arguments": {"seed": seed}, **PLAIN} for seed in (1, 2))
    data = {"source": str(shapes), "unlabelled": str(few / "val")}
    study = {"data": data, "teachers": {"t": teacher}, "student": student}
    Path("study.toml").write_text(tomli_w.dumps(study), encoding="utf-8")
    return "--study", "study.toml", "--trust", factory


def test_the_command_trains_what_the_notebook_would(command, options):
    study = wb.load_study("study.toml", trust=options[-1])
    recipe = study.suggested_recipe().but(epochs=2)
    recipe.save("recipe.toml")
    assert "no unfinished run" in command("distill", "recipe.toml", *options, "--resume")
    printed = command("distill", "recipe.toml", *options)
    (run,) = study.stored_runs()
    assert run.verdict in printed
    assert_same_weights(run, study.distill(recipe))


def test_the_command_imports_custom_methods_when_told_to(
    command, options, unregistered, monkeypatch
):
    monkeypatch.syspath_prepend(".")
    code = "import workbench as wb\nwb.register_loss('l1')(lambda q, p, _: (q - p).abs().sum(1))"
    Path("my_losses.py").write_text(code, encoding="utf-8")
    Path("recipe.toml").write_text('soft_loss = "l1"\nepochs = 1', encoding="utf-8")
    assert "no soft-label loss 'l1'" in command("distill", "recipe.toml", *options)
    assert "finished" in command("distill", "recipe.toml", *options, "--import", "my_losses")


def test_two_processes_equal_one(options):
    """Batches of 21 split unevenly, and some images have no label."""
    hints = [*hinted().hints, *hinted("gradcam", "second", "second").hints]
    recipe = wb.Recipe(hints=hints, epochs=2, batch_size=21, learning_rate=0.003, clip_norm=1)
    recipe.save("recipe.toml")
    result = in_a_process(
        *TORCHRUN,
        "-m",
        "workbench",
        "distill",
        "recipe.toml",
        *options,
        PYTHONPATH=str(Path(__file__).parents[1]),
    )
    assert result.stdout.count("finished") == 1, result.stderr[-3000:]

    study = wb.load_study("study.toml", trust=options[-1])
    (two,), one = study.stored_runs(), study.distill(recipe)
    assert not one.folder.record().control_was_reused
    start = plain_network(2).head.weight
    for shared, alone in ((two, one), (two.control, one.control)):
        assert (weights(alone)["head.weight"] - start).abs().max() > 3e-3
        torch.testing.assert_close(weights(shared), weights(alone), atol=1e-4, rtol=0)
    torch.testing.assert_close(
        *(torch.tensor(run.steps.to_numpy(float)) for run in (two, one)), rtol=1e-2, atol=1e-5
    )


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_mixed_precision_tracks_float32(study, half, monkeypatch):
    """The code that CUDA takes, run under the CPU's autocast."""
    recipe = wb.Recipe(hints=[*hinted("fitnet").hints, *hinted().hints], epochs=2)
    full = study.distill(recipe)
    monkeypatch.setenv("WORKBENCH_CACHE", str(Path("half").absolute()))
    for module in (devices, learner):
        monkeypatch.setattr(module, "half_precision", lambda _: half)
    run = launching.train_here(study.evidence, recipe, study.runs, False)
    assert run.steps["total"][0] != full.steps["total"][0]
    assert run.steps["total"].tolist() == pytest.approx(full.steps["total"].tolist(), rel=0.1)


def test_the_device_is_cuda_then_mps_then_the_cpu(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "3")
    found = []
    for cuda, mps in ((True, True), (False, True), (False, False)):
        monkeypatch.setattr(torch.cuda, "is_available", lambda cuda=cuda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda mps=mps: mps)
        found.append(str(devices.best_device()))
    assert found == ["cuda:3", "mps", "cpu"]
    monkeypatch.setenv("WORKBENCH_DEVICE", "gpu")
    with pytest.raises(wb.WorkbenchError, match="WORKBENCH_DEVICE=gpu"):
        devices.best_device()


def test_a_recipes_loss_trains_in_the_users_own_loop(study, networks):
    images, labels = study.inputs("student", everything(study)), labels_of(study)
    teacher, student = copy.deepcopy(networks["big"]).train(), copy.deepcopy(networks["student"])
    plain = wb.RecipeLoss(wb.Recipe(temperature=3), teacher, student, images, labels)
    soft = nn.functional.kl_div(
        (student(images) / 3).log_softmax(1),
        (networks["big"](images) / 3).softmax(1),
        reduction="batchmean",
    )
    torch.testing.assert_close(
        plain(images, labels),
        0.9 * 9 * soft + 0.1 * nn.functional.cross_entropy(student(images), labels),
    )

    loss = wb.RecipeLoss(
        hinted("fitnet", temperature_schedule="staged"),
        teacher,
        nn.DataParallel(student),
        images,
        labels,
    )
    assert sum(parameter.numel() for parameter in loss.parameters()) == 8 * 24 + 2 * 24
    with pytest.raises(wb.WorkbenchError, match="progress="):
        loss(images, labels)
    optimiser, seen = (
        torch.optim.Adam([*student.train().parameters(), *loss.parameters()], 0.01),
        [],
    )
    for step in range(30):
        optimiser.zero_grad()
        loss.train()(images, labels, step / 30).backward()
        optimiser.step()
        seen.append(loss.terms["fitnet third → third"])
    assert seen[-1] < 0.7 * seen[0]
    torch.testing.assert_close(teacher.state_dict(), networks["big"].state_dict())
    assert not any(module._forward_hooks for module in student.modules())
