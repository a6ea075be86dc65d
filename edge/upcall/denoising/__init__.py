"""The paper's five denoisers, for a whole array or a stream."""

from upcall.denoising.config import METHODS, Denoiser
from upcall.denoising.offline import denoise
from upcall.denoising.stream import DenoisingStream

__all__ = ["METHODS", "Denoiser", "DenoisingStream", "denoise"]
