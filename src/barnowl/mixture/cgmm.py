"""The variational complex Gaussian mixture of Bando et al. (2021), section III. Class 0 is the noise.

    x[t, f] ~ N(0, λ[k, t, f]·H[k, f]) for the class k = z[t, f]
    H[k, f] ~ InverseWishart(ν[k], ν[k]·G[k, f]),    z[t, f] ~ Categorical(π[t]),    π[t] ~ Dirichlet(α)

The counts that q(π) and q(H) depend on are small, and are kept on the CPU, where SciPy has ψ and ln Γ.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import digamma, gammaln

from barnowl.kernels.bands import Prepared, add, prepare, restore, take
from barnowl.kernels.cgmm import Step, em_step, seed_step
from barnowl.kernels.hermitian import invert
from barnowl.kernels.tensors import Tensor, all_to_host, beside, namespace, to_host

Counts = NDArray[np.float64]


@dataclass(frozen=True)
class Cgmm:
    """q(H) and q(π) for the classes still alive. Each update returns a new one.

    Attributes:
        spectra: (frame, mic, freq), the points.
        classes: The live classes' numbers among the `class_count` that there were at first.
        prior_scale, scale: Ψ₀ = ν·G and Ψ, (class, mic, mic, freq).
        prior_degrees: ν, (class,).
        bin_counts: Σₜ z, (class, freq).
        frame_counts: Σ_f z, (class, frame).
        concentration: α.
        noise_roots: (frame, freq), the M-th root of a factor on the noise's prior at each point.
        like: Any tensor of the library that the points came in.
    """

    spectra: Prepared
    classes: NDArray[np.intp]
    class_count: int
    prior_scale: Prepared
    scale: Prepared
    prior_degrees: Counts
    bin_counts: Counts
    frame_counts: Counts
    concentration: float
    noise_roots: Prepared | None
    like: Tensor

    @staticmethod
    def from_priors(
        spectra: Prepared,
        priors: Tensor,
        extra_degrees: Counts,
        concentration: float,
        noise_roots: Prepared | None = None,
    ) -> Cgmm:
        """Before any point is seen. priors: G, (class, mic, mic, freq). extra_degrees: ν − M, (class,)."""
        (frames, mics, bins), classes = spectra.shape, priors.shape[0]
        degrees = mics + extra_degrees
        prior_scale = prepare(priors * beside(degrees[:, None, None, None], priors))
        counts = np.zeros((classes, bins)), np.zeros((classes, frames))
        live = np.arange(classes), classes
        like = beside(0.0, priors)
        return Cgmm(spectra, *live, prior_scale, prior_scale, degrees, *counts, concentration, noise_roots, like)

    def seeded(self, steering: Tensor, spread: float, noise_power: float) -> Cgmm:
        """Initialized by equations (18) to (20), for G = bbᴴ + spread·I.

        For a unit vector x, −xᴴG⁻¹x is |bᴴx|²/(spread·(spread + M)) plus a constant, and |G| is the same for all.
        """
        step = seed_step(self.spectra, steering, 1 / (spread * (spread + steering.shape[1])), noise_power)
        return self._after(step._replace(scale=add(step.scale, self.prior_scale)))

    def updated(self) -> Cgmm:
        """After one round of equations (14) to (17)."""
        return self._after(self._step())

    def pruned(self, least_share: float, least_sources: int = 0) -> Cgmm:
        """Without the sources whose mean mask is under `least_share`, beyond the `least_sources` largest."""
        counts = self.bin_counts.sum(1)  # points of digital silence are in no class, and so not in the mean
        keep = counts[1:] >= least_share * counts.sum()
        keep[np.argsort(-counts[1:])[:least_sources]] = True
        return self if keep.all() else self._with_rows(np.flatnonzero(np.r_[True, keep]))

    def masks(self) -> Tensor:
        """z, (live class, frame, freq)."""
        return restore(self._step(keep_masks=True).masks)

    def elbo(self) -> float:
        """Equation (13) with z and λ at their optimum, up to a constant that depends only on the points."""
        return float(self._step().log_evidence) - self._weights_divergence() - self._covariance_divergence()

    @property
    def _degrees(self) -> Counts:
        return self.prior_degrees[:, None] + self.bin_counts

    def _step(self, *, keep_masks: bool = False) -> Step:
        mics, weights = self.spectra.shape[1], self.concentration + self.frame_counts
        log_weights = digamma(weights) - digamma(self._total_weight)
        small = self._degrees, _digamma_sum(self._degrees, mics) / mics, np.exp(log_weights / mics)
        degrees, mean_digamma, frame_roots = (beside(values, self.like) for values in small)
        return em_step(
            *(self.spectra, self.prior_scale, self.scale, degrees, mean_digamma, frame_roots, self.noise_roots),
            keep_masks=keep_masks,
        )

    def _after(self, step: Step) -> Cgmm:
        bin_counts, frame_counts = (c.astype(np.float64) for c in all_to_host(step.bin_counts, step.frame_counts))
        return replace(self, scale=step.scale, bin_counts=bin_counts, frame_counts=frame_counts)

    def _with_rows(self, rows: NDArray[np.intp]) -> Cgmm:
        return replace(
            self,
            classes=self.classes[rows],
            prior_scale=take(self.prior_scale, rows),
            scale=take(self.scale, rows),
            prior_degrees=self.prior_degrees[rows],
            bin_counts=self.bin_counts[rows],
            frame_counts=self.frame_counts[rows],
        )

    @property
    def _total_weight(self) -> Counts:
        """(frame,). A pruned class stays in q(π), with no counts."""
        return np.asarray(self.class_count * self.concentration + self.frame_counts.sum(0))

    def _weights_divergence(self) -> float:
        """KL(q(π) ‖ p(π)), in which pruned classes cancel but for their part of the total."""
        alpha, total = self.concentration, self._total_weight
        weights = alpha + self.frame_counts
        per_class = gammaln(alpha) - gammaln(weights) + self.frame_counts * (digamma(weights) - digamma(total))
        return float((gammaln(total) - gammaln(self.class_count * alpha)).sum() + per_class.sum())

    def _covariance_divergence(self) -> float:
        """KL(q(H) ‖ p(H)) = ν·ln(|Ψ|/|Ψ₀|) + n·(tr Ψ₀Ψ⁻¹ − M) + Σₘ [ln Γ(ν−m) − ln Γ(n−m) + (n−ν)·ψ(n−m)]."""
        xp, mics = namespace(self.like), self.spectra.shape[1]
        inverse, log_det = map(restore, invert(self.scale))
        log_ratio = to_host(log_det - restore(invert(self.prior_scale)[1]))
        trace = to_host(xp.sum(xp.real(restore(self.prior_scale) * xp.conj(inverse)), axis=(1, 2), dtype=xp.float64))
        nu, n = self.prior_degrees[:, None], self._degrees
        gammas = sum(gammaln(nu - m) - gammaln(n - m) for m in range(mics))
        return float((nu * log_ratio + n * (trace - mics) + gammas + (n - nu) * _digamma_sum(n, mics)).sum())


def _digamma_sum(n: Counts, mics: int) -> Counts:
    """Σₘ ψ(n − m) for m = 0 ... M − 1, from one ψ and ψ(x + 1) = ψ(x) + 1/x."""
    return np.asarray(mics * digamma(n - mics + 1) + sum(m / (n - m) for m in range(1, mics)))
