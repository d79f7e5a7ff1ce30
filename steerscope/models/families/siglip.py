"""SigLIP's image encoder."""

from steerscope.models.families.encoder import Encoder


class Siglip(Encoder):
    model_class = "SiglipVisionModel"
