"""From utterances to arrays. Nothing here imports JAX, so workers start quickly."""
