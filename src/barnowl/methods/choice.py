"""Which recipe serves a method's name. Those that the default method does not need are imported on demand."""

from __future__ import annotations

from barnowl.arrays.head import Head
from barnowl.errors import InputError
from barnowl.methods.auto import auto
from barnowl.methods.classical import classical
from barnowl.methods.finding import Finding, Request
from barnowl.methods.following import Follower, Setting
from barnowl.methods.music_cgmm import music_cgmm


def find(request: Request) -> Finding:
    """The sources in one recording."""
    if request.options.is_sscl and isinstance(head := request.recording.array.response, Head):
        from barnowl.methods.sscl import sscl

        return sscl(request, head)
    if request.options.is_classical:
        return classical(request)
    return music_cgmm(request) if request.options.method == "music-cgmm" else auto(request)


def follower_for(setting: Setting) -> Follower:
    if setting.options.needs_count:
        raise InputError(f'The method "{setting.options.method}" needs a whole recording. For a stream, use "auto".')
    if setting.options.method == "music-cgmm":
        from barnowl.methods.music_cgmm_stream import MusicCgmmFollower

        return MusicCgmmFollower(setting)
    from barnowl.methods.auto_stream import AutoFollower

    return AutoFollower(setting)
