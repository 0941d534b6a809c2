"""The files in cluster/: the script on a real Slurm, and the command of the Kubernetes Job."""

import json
import os
import shutil
import socket
import subprocess

import pytest
import yaml
from support import COMMAND, QUICK, REPOSITORY, command, tree, write_videos

import denseflow

SLURM_CONF = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
NodeName={host} NodeAddr=127.0.0.1 CPUs=4 RealMemory=16384
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.fixture
def sbatch(only_loopback, tmp_path):
    if not shutil.which("slurmctld") or os.geteuid() != 0:
        pytest.skip("needs root, slurmctld and slurmd")
    conf = tmp_path / "slurm.conf"
    conf.write_text(SLURM_CONF.format(host=socket.gethostname().split(".")[0], folder=tmp_path))
    env = {**os.environ, "SLURM_CONF": str(conf), "DENSEFLOW": str(COMMAND)}
    daemons = [subprocess.Popen([name, "-D"], env=env) for name in ("slurmctld", "slurmd")]

    def submit(tasks, **variables):
        line = ["sbatch", "--wait", f"--array={tasks}", "-c1", REPOSITORY / "cluster/slurm.sh"]
        line += ["videos", "-o", "flow", "-a", "farneback", "--device", "cpu"]
        return subprocess.run(line, cwd=tmp_path, env=env | variables, timeout=300).returncode

    yield submit
    for daemon in daemons:
        daemon.terminate()
        daemon.wait()


def reported(files):
    return sorted(json.loads(line)["name"] for f in files for line in f.read_text().splitlines())


def test_a_slurm_array_makes_a_single_runs_tree(sbatch, tmp_path):
    single = denseflow.extract(write_videos(tmp_path / "videos", 9), tmp_path / "single", **QUICK)
    assert sbatch("1-3") == 2
    assert not (tmp_path / "flow").exists()
    assert sbatch("0,2", SHARDS="3") == 0
    assert 0 < len(tree(tmp_path / "flow")) < len(tree(tmp_path / "single"))
    for report in tmp_path.glob("*.jsonl"):
        report.unlink()
    assert sbatch("0-2") == 0
    assert tree(tmp_path / "flow") == tree(tmp_path / "single")
    assert reported(tmp_path.glob("*.jsonl")) == [str(video.name) for video in single.videos]


def test_the_kubernetes_jobs_commands_cover_each_video_once(tmp_path):
    job = yaml.safe_load((REPOSITORY / "cluster/kubernetes.yaml").read_text())["spec"]
    arguments = job["template"]["spec"]["containers"][0]["args"]
    write_videos(tmp_path / "videos", 9, frames=2)
    for index in range(job["completions"]):
        line = [word.replace("$(JOB_COMPLETION_INDEX)", str(index)) for word in arguments]
        ended = command(*line, "--device=cpu", "-a", "farneback", cwd=tmp_path)
        assert ended.returncode == 0, ended.stderr
    names = sorted(f"class{i % 2}/clip{i}" for i in range(9))
    assert reported(tmp_path.glob("reports/*")) == names
    assert sorted(map(str, tree(tmp_path / "flow"))) == [f"{name}.tar" for name in names]
