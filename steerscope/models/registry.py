"""The adapter for each `model_type` of a checkpoint's config.json."""

from steerscope.models.families.clip import Clip
from steerscope.models.families.dinov2 import Dinov2
from steerscope.models.families.gemma3 import Gemma3
from steerscope.models.families.idefics3 import Idefics3
from steerscope.models.families.llava import Llava
from steerscope.models.families.paligemma import PaliGemma
from steerscope.models.families.siglip import Siglip
from steerscope.models.families.smolvlm import SmolVLM
from steerscope.models.vision_tower import VisionTower

FAMILIES: dict[str, type[VisionTower]] = {
    "idefics3": Idefics3,
    "smolvlm": SmolVLM,
    "paligemma": PaliGemma,
    "gemma3": Gemma3,
    "llava": Llava,
    "dinov2": Dinov2,
    "clip": Clip,
    "clip_vision_model": Clip,
    "siglip": Siglip,
    "siglip_vision_model": Siglip,
}
