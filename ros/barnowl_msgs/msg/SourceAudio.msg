# The next piece of one source's sound. Pieces of one id never overlap; the first after an absence reaches back.

std_msgs/Header header  # when the first sample was captured
uint32 id
uint64 start_sample     # on the sample clock
uint32 sample_rate
float32[] samples       # mono, at the microphones' level, where full scale is 1
