"""The arrays of the GLCM test. Run under PyRadiomics 3.0.1, this writes glcm_reference.json."""

import json
from pathlib import Path

import numpy as np


def cases():
    """Return (volume, mask, grey levels) by name, from formulas that give the same on every machine."""
    x, y, z = np.indices((13, 16, 11))
    noise = (x * 7919 + y * y * 104729 + z * z * z * 1299709) % 1009 / 1009
    texture = (0.5 + 0.3 * np.sin(x / 2 + z / 3) * np.cos(y / 3) + 0.2 * noise).astype(np.float32)
    ball = (x - 6) ** 2 + (y - 7) ** 2 + (z - 5) ** 2 < 40  # it touches the array's edge
    return {
        "texture": (texture, ball, 32),
        "unused levels": (np.where(texture > 0.6, texture + 1, texture), ball, 16),
        "stripes": ((x % 2 + 0.3 * noise).astype(np.float32), ball, 8),
    }


if __name__ == "__main__":
    from radiomics.glcm import RadiomicsGLCM
    from SimpleITK import GetImageFromArray

    reference = {}
    for name, (volume, mask, levels) in cases().items():
        images = GetImageFromArray(volume.astype(float)), GetImageFromArray(mask.astype(np.uint8))
        features = RadiomicsGLCM(*images, binCount=levels).execute()
        reference[name] = {feature: float(value) for feature, value in features.items()}
    Path(__file__).with_suffix(".json").write_text(json.dumps(reference, indent=2) + "\n")
