# The real LHC Olympics files. rnd, rnd_features, background, bb1, bb2 and bb3 need no entry here.
# docs/config.md lists every key.
data_folder: data
seed: 0
methods: [inclusive, gan_ae, pae, scan]

# A new black box is one entry:
# datasets:
#   mybox:
#     files: [/path/to/events.root]
