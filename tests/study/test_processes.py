"""Real processes: kills, many devices, and two hosts' worth of work on 127.0.0.1."""

import os
import random
import signal
import socket
import subprocess
import sys
import time

import pytest

import varde_jax as vj
from tests.study.comparing import assert_same_study
from varde_jax.experiment.file import read_experiment

STUDY = """
{target}
budgets = 40
checkpoints = [10]
problems.three = {{ use = "gaussian", means = [0.3, 0.2, 0.1], stds = 0.3 }}
methods.VarDE = {{ use = "varde", as_run = {as_run}, sweep.temperature = [0.1, 0.2] }}
"""
PROGRAM = """
import sys
from varde_jax.cli.main import main
from varde_jax.study import ledger
ledger.SAVE_SECONDS = 0.001  # so that kills often land inside a write
sys.exit(main())
"""


def write(tmp_path, target, as_run="false"):
    (tmp_path / "study.toml").write_text(STUDY.format(target=target, as_run=as_run))
    return vj.run_study(**read_experiment(tmp_path / "study.toml"))


def start(tmp_path, *options, out="out", **environment):
    command = [
        sys.executable,
        "-c",
        PROGRAM,
        "run",
        tmp_path / "study.toml",
        "--out",
        tmp_path / out,
        "--no-report",
    ]
    return subprocess.Popen(
        [*command, *options], env=os.environ | environment, stderr=subprocess.PIPE, text=True
    )


def finish(*processes):
    try:
        errors = [process.communicate(timeout=300)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    assert [process.returncode for process in processes] == [0] * len(processes), errors


def test_four_devices_give_the_counts_of_one(tmp_path):
    expected = write(tmp_path, "runs = 5003")
    finish(start(tmp_path, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4"))
    stored = vj.load_study(tmp_path / "out")
    assert stored.launches[0]["devices"] == 4
    assert_same_study(stored, expected)


@pytest.mark.full
def test_two_processes_give_the_counts_of_one(tmp_path):
    expected = write(tmp_path, "width = 0.025\nruns = 5003", as_run="true")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        cluster = ["--coordinator", f"127.0.0.1:{probe.getsockname()[1]}", "--processes", "2"]
    finish(
        *(start(tmp_path, *cluster, "--process-id", str(index), JAX_PLATFORMS="cpu") for index in range(2))
    )
    stored = vj.load_study(tmp_path / "out")
    assert stored.launches[0]["processes"] == 2
    assert_same_study(stored, expected)


@pytest.mark.parametrize("kills", [1, pytest.param(20, marks=pytest.mark.full)])
def test_a_killed_study_resumes_to_the_uninterrupted_result(tmp_path, kills):
    expected, moments = write(tmp_path, "runs = 1_000_000"), random.Random(0)
    for kill in range(kills):
        out = tmp_path / str(kill)
        process = start(tmp_path, out=out, JAX_COMPILATION_CACHE_DIR=str(tmp_path / "cache"))
        while not (out / "study.json").exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.002)
        time.sleep(moments.uniform(0, 0.25))
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
        assert sum(result.runs for _, result in vj.load_study(out)) < 2_000_000
        assert_same_study(vj.run_study(**read_experiment(tmp_path / "study.toml"), out=out), expected)


def test_a_users_method_plays_on_one_pair_of_devices_and_then_another():
    program = """
import jax, varde_jax as vj
class Greedy(vj.bandit.IndexMethod):
    def index(self, arm): return arm.mean
for devices in (jax.devices()[:2], jax.devices()[2:]):
    print(vj.simulate(vj.bandit.gaussian([1, 0], 1), Greedy(), budget=4, runs=64, devices=devices).estimate("error"))
"""
    settings = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4"}
    printed = subprocess.run(
        [sys.executable, "-c", program], env=settings, capture_output=True, text=True, check=True
    )
    first, second = printed.stdout.splitlines()
    assert first == second
