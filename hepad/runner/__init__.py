"""Running the packaged Snakemake workflow on one data set, in an output directory."""
