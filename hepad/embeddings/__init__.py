"""Images as features: pretrained and generative embeddings, and the benchmark that compares them."""
