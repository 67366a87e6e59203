# Small models, for the tests and for trying a set-up out. They are too small for a real hunt.
folds: 2
models:
  gan_ae: {cycles: 1, pretraining: 2, batch_size: 128}
  pae: {epochs: [3, 1], batch_size: 128}
  cwola: {members: 2}
  cathode: {members: 2, epochs: 2, flow_layers: 2}
