"""Complex vectors, held as their real parts followed by their imaginary parts."""

from keras import ops

from tfkg.layers.algebra import Tensor, safe_sqrt


def multiply_complex(left: Tensor, right: Tensor) -> Tensor:
    """Multiplies element by element, broadcasting over the leading axes."""
    (a, b), (c, d) = split_parts(left), split_parts(right)
    return ops.concatenate([a * c - b * d, a * d + b * c], axis=-1)


def conjugate(vectors: Tensor) -> Tensor:
    real, imaginary = split_parts(vectors)
    return ops.concatenate([real, -imaginary], axis=-1)


def compute_moduli(vectors: Tensor) -> Tensor:
    """Returns `[..., dim / 2]` absolute values."""
    return compute_modulus(*split_parts(vectors))


def compute_modulus(real: Tensor, imaginary: Tensor) -> Tensor:
    return safe_sqrt(real * real + imaginary * imaginary)


def normalize_moduli(vectors: Tensor) -> Tensor:
    """Scales each element to modulus 1."""
    moduli = compute_moduli(vectors)
    return vectors / ops.concatenate([moduli, moduli], axis=-1)


def split_parts(vectors: Tensor) -> list[Tensor]:
    return ops.split(vectors, 2, axis=-1)
