"""From speech to trajectories, with a stored model."""
