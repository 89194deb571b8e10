"""The default method. docs/method.md explains it.

Votes find the places. A mixture gives masks, and Wiener filters fitted to the masked sound give the result. In a live
room, several sources are separated dry and then given their reverberation back. A head finds its places in its
own way, and in a dry room has a filter of its own.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from barnowl.arrays.directions import angles_deg
from barnowl.arrays.head import Head
from barnowl.conditioning.dereverberation import FOR_LISTENING, FOR_SEPARATING, reverberant_share
from barnowl.filters.from_masks import apply_masks
from barnowl.filters.imitation import imitating_beams
from barnowl.kernels.bands import prepare
from barnowl.kernels.tensors import TINY, Tensor, namespace, squared_magnitude, to_host
from barnowl.methods.extraction import Listening
from barnowl.methods.finding import Activity, Finding, Request
from barnowl.methods.locating import Located, find_places, of_mics
from barnowl.results import Details
from barnowl.stft import Stft

_MASK_WINDOW_S, _OVERLAP = 0.064, 3
_MASK_ROUNDS = 4  # more fit each bin's chance patterns, and make the masks worse
_LEVEL_ROUNDS = 2  # enough for levels and segments

_LIVE_SHARE = 0.08  # of reverberation, above which separating dry gains more than it distorts
# The filters' windows. Where there are several, the mean of their results sounds better than any one.
_DRY_WINDOWS_S = (0.048, 0.112, 0.224)
_LIVE_WINDOW_S, _LIVE_FINAL_WINDOW_S = 0.256, 0.45
_REVERBERATION_WINDOW_S, _REVERBERATION_OVERLAP = 0.064, 4
_LEAST_WINDOWS = 12  # in a recording: a shorter one gets shorter windows, or no filter could be fitted
_MOST_BEAM_MICS = 16


def auto(request: Request) -> Finding:
    recording, options, response = request.recording, request.options, request.recording.array.response
    request.progress("Locating", 0.0)
    if isinstance(response, Head):
        from barnowl.methods.ear_locating import find_places_by_ear  # imported for heads alone, to start sooner

        located = find_places_by_ear(request, response)
    else:
        located = find_places(request)
    count = len(located.reported)
    listening = Listening(
        recording.signals, recording.noise, recording.rate, recording.array, located.places, located.has_steady_source
    )
    if request.with_audio and count:
        listening = replace(listening, output_count=len(recording.mics) if options.all_channels else 1)
        stft = Stft.lasting(_MASK_WINDOW_S, _OVERLAP, recording.rate)
        audio, masks = _extract(request, listening, stft, located.head_misfit)
        activity = Activity.of(audio[:count, 0, :], recording, stft)
    else:
        request.progress("Measuring", 0.7)
        stft, audio, masks = located.stft, None, _rough_masks(listening, located)
        xp, power = namespace(masks), squared_magnitude(located.spectra[:, 0, :])
        frame_power = to_host(xp.sum(masks[:count, ...] * power, axis=2)).astype(np.float64)
        shares = frame_power.sum(1) / (float(xp.sum(power)) + TINY)
        activity = Activity(shares, frame_power, stft.times_s(power.shape[0]))
    return Finding(
        places=located.reported,
        confidence=located.confidence,
        power_shares=activity.power_shares,
        segments=activity.segments(recording, located.is_present(activity.times_s) if located.is_present else True),
        audio=None if audio is None else audio[:count, ...],
        details=_details(masks[:count, ...], stft, located) if options.details else None,
        ambiguities=located.ambiguities,
        warnings=located.warnings,
    )


def _extract(request: Request, heard: Listening, stft: Stft, head_misfit: float | None) -> tuple[Tensor, Tensor]:
    """The audio (source, output, sample), and its masks (source, frame, freq), which only details may rely on."""
    options, few = request.options, heard.with_few_mics()
    spectra = stft.analyze(few.signals)
    is_live, are_several = reverberant_share(spectra, stft) > _LIVE_SHARE, len(heard.places) > 1
    if head_misfit is not None and not (is_live or options.dereverberate or options.filter == "mask"):
        request.progress("Filtering", 0.4)
        audio: Tensor = heard.by_ears(head_misfit)
        if options.filter != "best":
            audio = _beamformed(heard, _fitting(_DRY_WINDOWS_S[-1], heard), audio, request)
        return audio, _masks_of(stft.analyze(audio[:, 0, :]), spectra) if options.details else None

    is_separated_dry = is_live and are_several and options.filter != "mask"
    listening = heard
    if options.dereverberate or is_separated_dry:
        request.progress("Dereverberating", 0.15)
        del spectra
        listening = heard.dry(FOR_LISTENING) if options.dereverberate else few.dry(FOR_SEPARATING)
        spectra = stft.analyze(listening.with_few_mics().signals)

    request.progress("Masking", 0.4)
    has_all_mics = spectra.shape[1] == listening.array.mic_count
    masks = listening.masks(stft, prepare(spectra) if has_all_mics else None, _MASK_ROUNDS)
    output_count = heard.output_count if options.filter == "mask" else 1
    if output_count > spectra.shape[1]:
        spectra = stft.analyze(listening.signals)
    masked = stft.synthesize(apply_masks(spectra, masks, "mask", output_count, []), heard.signals.shape[1])
    if options.filter == "mask":
        return masked, masks
    del spectra

    request.progress("Filtering", 0.55)
    transforms = [_fitting(window_s, heard) for window_s in ((_LIVE_WINDOW_S,) if is_live else _DRY_WINDOWS_S)]
    audio = sum(listening.filtered(longer, masked[:, 0, :]) for longer in transforms) / len(transforms)
    if is_separated_dry and not options.dereverberate:
        request.progress("Restoring the room", 0.7)
        listening, audio = heard, _in_the_room(heard, audio[:, 0, :])
    if options.filter != "best":
        audio = _beamformed(listening, transforms[-1], audio, request)
    return audio, masks


def _fitting(window_s: float, heard: Listening) -> Stft:
    """A transform with this window, or a shorter one for a short recording."""
    longest_s = max(heard.signals.shape[1] / heard.rate / _LEAST_WINDOWS, _MASK_WINDOW_S)
    return Stft.lasting(min(window_s, longest_s), _OVERLAP, heard.rate)


def _in_the_room(heard: Listening, dry: Tensor) -> Tensor:
    """(source, output, sample) with their reverberation, from dry sources (source, sample)."""
    audio = heard.reverberant(Stft.lasting(_REVERBERATION_WINDOW_S, _REVERBERATION_OVERLAP, heard.rate), dry)
    return (audio + heard.filtered(_fitting(_LIVE_FINAL_WINDOW_S, heard), audio[:, 0, :])) / 2


def _beamformed(listening: Listening, stft: Stft, estimates: Tensor, request: Request) -> Tensor:
    """(source, output, sample) through MVDR beamformers, which are fitted to estimates of that shape."""
    xp, mics, sample_count = namespace(estimates), listening.array.spread_mics(_MOST_BEAM_MICS), estimates.shape[2]
    if request.options.filter == "mvdr":
        heard = prepare(stft.analyze(of_mics(listening.signals, mics)))
        beams = [imitating_beams(heard, stft.analyze(estimates[k, ...])) for k in range(estimates.shape[0])]
        return stft.synthesize(xp.moveaxis(xp.stack(beams), 2, 1), sample_count)
    spectra = stft.analyze(listening.signals)
    masks = _masks_of(stft.analyze(estimates[:, 0, :]), spectra)
    outputs = apply_masks(spectra, masks, request.options.filter, listening.output_count, mics)
    return stft.synthesize(outputs, sample_count)


def _masks_of(estimated: Tensor, spectra: Tensor) -> Tensor:
    """(source, frame, freq) each estimate's share of the power. estimated: (frame, source, freq) at the first mic."""
    xp = namespace(spectra)
    powers = xp.moveaxis(squared_magnitude(estimated), 1, 0)
    return powers / (xp.sum(powers, axis=0) + squared_magnitude(spectra[:, 0, :] - xp.sum(estimated, axis=1)) + TINY)


def _rough_masks(listening: Listening, located: Located) -> Tensor:
    """(source, frame, freq) over the spectra in which the places were found."""
    if not len(located.places):
        return namespace(located.spectra).real(located.spectra[None, :, 0, :])[:0, ...]
    noise = None if listening.noise is None else of_mics(listening.noise, located.mics)
    voting = replace(listening, array=located.array, noise=noise)
    return voting.masks(located.stft, located.points, _LEVEL_ROUNDS)


def _details(masks: Tensor, stft: Stft, located: Located) -> Details:
    return Details(
        masks=to_host(masks),
        times_s=stft.times_s(masks.shape[1]),
        frequencies_hz=stft.frequencies_hz[: masks.shape[2]],
        spectrum=located.spectrum(),
        spectrum_directions_deg=angles_deg(located.grid),
    )
