# snakemake --profile workflow/profiles/htcondor results/bb1_bumphunt.pdf
# The checkout, its environment and the data must be on a file system that the workers share.
executor: htcondor
jobs: 100
latency-wait: 60
htcondor-jobdir: .snakemake/htcondor
default-resources:
  getenv: true
  request_disk: "'4GB'"
