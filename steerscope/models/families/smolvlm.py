"""SmolVLM2, on one tile. It has Idefics3's layout and prompt."""

from steerscope.models.families.idefics3 import Idefics3


class SmolVLM(Idefics3):
    # `SmolVLMProcessor` gives the same ids for an image, but its video half needs torchvision and num2words.
    processor_class = "Idefics3Processor"
