# Small simulated stand-ins, for `make demo`. Their signals are much stronger than the real boxes'.
datasets:
  bb1:
    title: stand-in for Black Box 1
    simulation_seed: 1
    simulate:
      - {kind: qcd, events: 20000}
      - {kind: xy, events: 300, mass: 3823, daughters: [732, 378], polarised: true}
  bb2:
    title: stand-in for Black Box 2
    simulation_seed: 2
    simulate:
      - {kind: qcd, events: 20000}
  bb3:
    title: stand-in for Black Box 3
    simulation_seed: 3
    simulate:
      - {kind: qcd, events: 30000}
      - {kind: kk_dijet, events: 240, mass: 4200}
      - {kind: kk_trijet, events: 400, mass: 4200, daughters: [2217]}
  rnd:
    title: stand-in for the R&D set
    simulation_seed: 4
    labelled: true
    simulate:
      - {kind: qcd, events: 20000}
      - {kind: xy, events: 2000, mass: 3500, daughters: [500, 100], polarised: true}
