# A change in a track.

string kind  # appear, start, stop or leave
uint32 id
