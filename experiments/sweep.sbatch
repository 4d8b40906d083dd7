#!/bin/bash
# Runs one sweep on several nodes. Submit it from an environment that has the command qlda:
#
#   sbatch --nodes=2 --gpus-per-node=4 --cpus-per-task=8 experiments/sweep.sbatch \
#       --game=lighthouse --workdir=runs/wide --sweep=num_topics=20,50,100 --sweep=seed=0,1,2,3
#
# All nodes must see the workdir. Submit the same line again to resume.
#SBATCH --job-name=qlda-sweep
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --time=01:00:00
#SBATCH --requeue
# A node that fails takes only its own members along.
#SBATCH --no-kill
# SIGTERM a minute before the time limit makes every member save.
#SBATCH --signal=TERM@60
set -euo pipefail

# Some releases of srun do not inherit sbatch's --cpus-per-task. Some sites have it end all
# tasks once one has died, or soon after the first has finished.
exec srun --cpus-per-task="${SLURM_CPUS_PER_TASK:-1}" --no-kill --kill-on-bad-exit=0 --wait=0 \
    qlda sweep --slurm "$@"
