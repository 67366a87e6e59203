# The environment of every rule under `snakemake --sdm conda`. hepad itself is run from the checkout.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
