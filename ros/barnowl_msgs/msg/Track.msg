# A source of sound at one moment.

uint32 id                        # counted from 1; a source that returns has its old id
geometry_msgs/Vector3 direction  # of length 1, from the array to the source
float64 azimuth_deg              # counter-clockwise from +x, from -180 to 180
float64 elevation_deg            # up from the xy-plane
float32 level_db                 # its power relative to the mixture's
float32 confidence               # from 0 to 1; it ranks the evidence and is not a probability
string ambiguity                 # what the array cannot tell from this direction: none, mirror, cone or front-back
bool active                      # whether it sounds now
