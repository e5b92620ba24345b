"""DP-VAE. docs/dp-vae.md lists every field."""

from aai_jax.config import Config, DualPathTraining, FrontEnd, Network, VaeTraining


def get_config() -> Config:
    """The paper's model and training, which are the defaults, and its mel bands."""
    return Config(front_end=FrontEnd(f_max=8000))


def get_demo_config() -> Config:
    """Runs when there is no --data: minutes on two cores."""
    return Config(
        network=Network(
            width=32,
            bank_width=32,
            content_size=32,
            blocks=2,
            style_blocks=2,
            content_inversion_blocks=2,
        ),
        vae=VaeTraining(learning_rate=4e-3, epochs=5, batch_size=8, dropout=0.05),
        dual_path=DualPathTraining(learning_rate=4e-3, epochs=6, batch_size=8, dropout=0.05),
    )
