import math

import pytest
import torch

from workbench.experiments.recordings import read_recording
from workbench.labs.training import charts as pictures
from workbench.labs.training import experiment as training
from workbench.settings import Settings
from workbench.sim.checkpoints import try_intervals
from workbench.training import alignment, reasoning, world
from workbench.training.distributed import split_the_work
from workbench.training.knobs import TrainingKnobs
from workbench.training.ppo import clipped_gain
from workbench.training.tiny import PAD, TinyModel, sample


@pytest.mark.parametrize(
    ("answer", "score"),
    [
        ("good question . it is red . it eats mice .", 3),
        ("it is red . it is red .", 0),
        ("it is green .", -1),
        ("red red red red red red", -2),
        ("", 0),
    ],
)
def test_the_true_score_rewards_facts_once_and_punishes_the_rest(answer, score):
    assert world.true_score("about fox ?", answer) == score


def test_sampling_with_a_cache_chooses_what_a_whole_pass_would():
    torch.manual_seed(0)
    model = TinyModel(30)
    rows = sample(model, torch.randint(2, 30, (4, 3)), 10, greedy=True)
    whole = model(rows[:, :-1])[0][:, 2:, 1:].argmax(-1) + 1
    written = rows[:, 3:] != PAD
    assert written.sum() > 10 and torch.equal(whole[written], rows[:, 3:][written])


def test_ppo_gains_nothing_past_the_clip_but_always_feels_a_loss():
    now = torch.tensor([2.0, 2.0, 0.5, 0.5]).log()
    before = torch.zeros(4)
    gains = clipped_gain(now, before, torch.tensor([1.0, -1, 1, -1]))
    assert gains.tolist() == pytest.approx([1.2, -2, 0.5, -0.8])


@pytest.mark.slow
def test_without_the_penalty_the_reward_climbs_and_the_true_score_falls():
    *_, result = alignment.align(
        None, TrainingKnobs(step_scale=0.4, pairs=1000, ppo_rounds=35, kl_penalty=0.5)
    )
    free, held = result.runs
    assert free.reward[-1] > free.reward[0] + 1 and free.true_score[-1] < free.true_score[0] - 1
    assert held.true_score[-1] > free.true_score[-1] + 1 and held.kl[-1] < free.kl[-1] / 4
    assert "reward hacking" in training.about_alignment(result).finding


@pytest.mark.slow
def test_effort_caps_the_hidden_tokens_and_the_rest_are_billed_too():
    *_, result = reasoning.learn_to_reason(None, TrainingKnobs(step_scale=0.05, rl_rounds=2))
    for effort in result.efforts:
        assert effort.reasoning_tokens <= reasoning.BUDGETS[effort.name]
        assert effort.billed_tokens > effort.reasoning_tokens


@pytest.mark.slow
def test_every_split_matches_one_process_and_a_killed_run_resumes_exactly():
    *_, result = split_the_work(None, TrainingKnobs(checkpoint_steps=7, kill_at=17, seed=3))
    one, data, sharded, tensor = result.splits
    assert one.losses[-1] < one.losses[0] / 2 and not one.exchanged_bytes
    for split in (data, sharded, tensor):
        assert split.difference < 1e-3 and split.losses == pytest.approx(one.losses, abs=1e-4)
    assert data.exchanged_bytes == pytest.approx(one.gradient_bytes, rel=0.01)
    assert sharded.optimiser_bytes == pytest.approx(one.optimiser_bytes / 2, rel=0.01)
    assert tensor.weight_bytes < 0.75 * one.weight_bytes
    assert (result.recovery.resumed_from, result.recovery.difference) == (14, 0)


@pytest.mark.parametrize("gpus", [512, 16_384, 100_000])
def test_simulated_waste_agrees_with_the_formula_for_random_failures(gpus):
    result = try_intervals(knobs := TrainingKnobs(fleet_gpus=gpus))
    mean_s = result.between_failures_s
    for point in result.points:
        kept_s = point.interval_s / math.expm1((point.interval_s + knobs.pause_s) / mean_s)
        assert point.total == pytest.approx(1 - kept_s / (mean_s + knobs.restart_s), abs=0.02)
    assert 0.6 < result.best.interval_s / result.rule_s < 1.6


def test_the_recorded_run_shows_that_effort_buys_accuracy():
    result = read_recording(Settings().home, "reasoning").result
    accuracies = [effort.accuracy for effort in result.efforts]
    assert accuracies == sorted(accuracies) and accuracies[-1] > 2 * accuracies[0]
    assert f"{accuracies[-1]:.0%}" in pictures.efforts(result)
