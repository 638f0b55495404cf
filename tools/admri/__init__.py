"""MONAI bundles that detect Alzheimer's disease in 3D T1 brain MRI. For research, not for diagnosis."""

__version__ = "0.1.0"
