# GAN-AE and PAE with the presets `talk` (arXiv:2305.15179), and the authors' cut for Black Box 1. Training takes hours on a CPU.
methods: [gan_ae, pae]
search:
  percentiles: [99]
models:
  gan_ae: {preset: talk}
  pae: {preset: talk}
