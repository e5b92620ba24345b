#!/bin/bash
# Trains on every GPU of a Slurm job, and requeues itself if its time runs out.
#
#   sbatch launch/slurm.sbatch train --data=DIR --workdir=DIR
#
# Submit it with aai on the PATH. All nodes must see both folders. Set the nodes and GPUs below,
# with one task for each GPU, and add your partition and account.
#SBATCH --job-name=aai-jax
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" aai "$@"
status=$?
if [ "$status" -eq 143 ]; then  # It saved a checkpoint on SIGTERM.
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
