"""Which recipe serves a method's name, for an array."""

from __future__ import annotations

from barnowl.methods.auto import auto
from barnowl.methods.auto_stream import AutoFollower
from barnowl.methods.finding import Finding, Request
from barnowl.methods.following import Follower, Setting
from barnowl.methods.music_cgmm import music_cgmm
from barnowl.methods.music_cgmm_stream import MusicCgmmFollower


def find(request: Request) -> Finding:
    """The sources in one recording."""
    return music_cgmm(request) if request.options.method == "music-cgmm" else auto(request)


def follower_for(setting: Setting) -> Follower:
    return MusicCgmmFollower(setting) if setting.options.method == "music-cgmm" else AutoFollower(setting)
