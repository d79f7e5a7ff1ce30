"""An interrupted or distributed build produces the same bundle."""

import resource
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.support.processes import (
    CLI_COMMAND,
    ROOT,
    create_environment,
    find_free_port,
    read_files,
    run_command,
    wait_until,
)
from steerscope import InputError
from steerscope.disk_cache import DiskCache, Job
from steerscope.distributed import ProcessGroup
from steerscope.paths import get_cache_directory
from steerscope.sae import training

LOOPBACK = "lo" if sys.platform == "linux" else "lo0"


@pytest.fixture
def empty_cache_env(tmp_path):
    return {"STEERSCOPE_CACHE": tmp_path / "cache"}


@pytest.mark.slow
def test_build_resumes_after_kill_and_full_disk(create_build_command, tiny_bundle, empty_cache_env, tmp_path):
    command = create_build_command(tmp_path / "out")

    def get_shard_times():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("cache/*/patches/*.npy")}

    with subprocess.Popen(
        [*CLI_COMMAND, *command], env=create_environment(empty_cache_env), cwd=ROOT
    ) as build:
        wait_until(lambda: len(get_shard_times()) >= 10, 200)
        build.kill()
    initial_times = get_shard_times()

    # A limit on file size fails a write halfway, as a full disk does. The SAE's weights exceed this one.
    failed = run_command(
        *command,
        env=empty_cache_env,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000,) * 2),
    )
    assert failed.returncode == 1 and "Traceback" not in failed.stderr
    assert not (tmp_path / "out").exists()

    assert run_command(*command, env=empty_cache_env).returncode == 0
    assert initial_times.items() < get_shard_times().items()
    assert read_files(tmp_path / "out") == read_files(tiny_bundle)


@pytest.mark.slow
def test_distributed_build_matches_single_process(
    create_build_command, tiny_bundle, empty_cache_env, tmp_path
):
    launcher = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes", "2"]
    launcher += [
        "--main_process_ip",
        "127.0.0.1",
        "--main_process_port",
        str(find_free_port()),
        "-m",
        "steerscope",
    ]
    result = run_command(
        *create_build_command(tmp_path / "out"),
        env=empty_cache_env | {"GLOO_SOCKET_IFNAME": LOOPBACK},
        program=launcher,
    )
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("From scratch") == 2 and result.stdout.count("Mapped 25 images") == 1
    assert read_files(tmp_path / "out") == read_files(tiny_bundle)


def test_run_jobs_partitions_by_rank_and_detects_unshared_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(ProcessGroup, "wait_for_all", lambda self: None)
    jobs = [Job(str(index), Path.touch) for index in range(5)]
    with pytest.raises(InputError, match="share STEERSCOPE_CACHE"):
        DiskCache(tmp_path, ProcessGroup(1, 2)).run_jobs(jobs)
    assert sorted(read_files(tmp_path)) == ["1", "3"]
    assert DiskCache(tmp_path, ProcessGroup(0, 2)).run_jobs(jobs) == [tmp_path / job.name for job in jobs]


@pytest.mark.slow
def test_build_resumes_sae_training_to_same_weights(build_tiny_bundle, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "CHECKPOINT_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(training, "DEAD_NEURON_PATCH_COUNT", 4096)  # so that the dead-neuron counters matter
    step, step_indices, interrupt_at = training.SAETrainer.step, [], []

    def record_step(trainer, batch):
        if trainer.n_training_steps in interrupt_at:
            raise KeyboardInterrupt
        step_indices.append(trainer.n_training_steps)
        return step(trainer, batch)

    monkeypatch.setattr(training.SAETrainer, "step", record_step)
    cached_saes = set(get_cache_directory().glob("*/saes/*"))
    expected = read_files(build_tiny_bundle(tmp_path / "uninterrupted", "--k", 2) / "sae")
    (sae_directory,) = set(get_cache_directory().glob("*/saes/*")) - cached_saes
    shutil.rmtree(sae_directory)
    step_count = len(step_indices)

    interrupt_at.append(step_count // 2)
    with pytest.raises(SystemExit, match="130"):
        build_tiny_bundle(tmp_path / "resumed", "--k", 2)
    interrupt_at.clear()
    step_indices.clear()
    assert read_files(build_tiny_bundle(tmp_path / "resumed", "--k", 2) / "sae") == expected
    assert step_count // 4 < step_indices[0] <= step_count // 2
    assert not sae_directory.with_suffix(".checkpoint").exists()
