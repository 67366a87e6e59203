# snakemake --profile workflow/profiles/slurm results/bb1_bumphunt.pdf
executor: slurm
jobs: 100
latency-wait: 60
# default-resources: {slurm_account: myaccount, slurm_partition: mypartition}
