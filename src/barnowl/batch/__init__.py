"""The offline driver, for a recording of any length: `separate`, `locate`, and `analyze`, which files go through too.

A method takes each window as a recording of its own. Its audio is put aside until all windows are done, and only then
is it decided which places are one source, which sources are real, and how they are numbered.
"""

from barnowl.batch.entrance import analyze, given_playback, locate, separate
from barnowl.batch.store import Store

__all__ = ["Store", "analyze", "given_playback", "locate", "separate"]
